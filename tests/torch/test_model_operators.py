"""The bundled matmul, attention, cache and hyper-connection operators, against plain PyTorch and its autograd."""

import math

import omni_ops  # noqa: F401
import pytest
import torch
from model_samples import MODEL_SAMPLES, make_attention_inputs, make_hyper_connection_inputs, make_indexer_inputs

ops = torch.ops.custom


@pytest.fixture(autouse=True)
def seed_random():
    torch.manual_seed(0)


def assert_close(actual, expected):
    """Within the rounding of float16, relative to the largest finite element."""
    magnitude = expected[expected.isfinite()].abs().max().item()
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=3e-3 * magnitude)


def assert_same_gradients(compute_actual, compute_expected, inputs):
    """Compares the results, and the gradients of all `inputs`. The expected ones are computed in float64."""
    leaves = {name: x.clone().requires_grad_() for name, x in inputs.items()}
    double_leaves = {name: x.double().requires_grad_() for name, x in inputs.items()}
    actual, expected = compute_actual(**leaves), compute_expected(**double_leaves)
    assert_close(actual, expected)
    grad_output = torch.randn_like(actual)
    actual.backward(grad_output)
    expected.backward(grad_output.double())
    for name in inputs:
        assert_close(leaves[name].grad, double_leaves[name].grad)


def compute_attention(query, key, value, visible_mask, scale):
    """`visible_mask` is [sequences, query tokens, keys]. A query that sees no key gets zeros."""
    key, value = (x.repeat_interleave(query.shape[2] // x.shape[2], 2) for x in (key, value))
    scores = scale * torch.einsum("bshd,bkhd->bhsk", query, key)
    weights = scores.masked_fill(~visible_mask[:, None], -1e30).softmax(-1) * visible_mask[:, None]
    return torch.einsum("bhsk,bkhd->bshd", weights, value)


def make_causal_mask(query_lengths, key_lengths, token_count, key_count):
    tokens, keys = torch.arange(token_count)[:, None], torch.arange(key_count)
    query_lengths, key_lengths = query_lengths[:, None, None], key_lengths[:, None, None]
    return (tokens < query_lengths) & (keys <= tokens + key_lengths - query_lengths)


@pytest.mark.parametrize("has_ropes", [False, True])
@pytest.mark.parametrize("has_sinks", [False, True])
def test_flash_attention_and_its_gradients(has_ropes, has_sinks):
    inputs = make_attention_inputs(token_count=70, key_count=150)
    inputs = {k: x for k, x in inputs.items() if (has_ropes or "rope" not in k) and (has_sinks or "sink" not in k)}
    query_lengths, key_lengths = torch.tensor([[70, 33], [150, 20]], dtype=torch.int32)

    def compute_actual(**tensors):
        for name in tensors.keys() - {"sink_key", "sink_value", "sink_key_rope"}:
            lengths = query_lengths if "query" in name else key_lengths
            is_padding = torch.arange(tensors[name].shape[1]) >= lengths[:, None]
            tensors[name] = tensors[name] + torch.where(is_padding, math.nan, 0).half()[..., None, None]
        return ops.npu_flash_attention(**tensors, query_lengths=query_lengths, key_lengths=key_lengths, scale=0.2)[0]

    def compute_expected(query, key, value, **tensors):
        mask = make_causal_mask(query_lengths, key_lengths, 70, 150)
        if has_ropes:
            query, key = torch.cat([query, tensors["query_rope"]], -1), torch.cat([key, tensors["key_rope"]], -1)
        if has_sinks:
            sink_key = torch.cat([tensors[name] for name in ("sink_key", "sink_key_rope") if name in tensors], -1)
            key = torch.cat([sink_key.expand(2, -1, -1, -1), key], 1)
            value = torch.cat([tensors["sink_value"].expand(2, -1, -1, -1), value], 1)
            is_valid = torch.arange(70)[:, None] < query_lengths[:, None, None]
            mask = torch.cat([is_valid.expand(-1, -1, len(sink_key)), mask], -1)
        return compute_attention(query, key, value, mask, 0.2)

    assert_same_gradients(compute_actual, compute_expected, inputs)


def test_flash_attention_refuses_the_gradient_of_a_paged_cache():
    query, key = torch.randn(2, 3, 1, 16).half().requires_grad_(), torch.randn(2, 4, 1, 16).half()
    attention, _ = ops.npu_flash_attention(query, key, key, block_table=torch.tensor([[1], [0]], dtype=torch.int32))
    with pytest.raises(RuntimeError, match="aclnnFlashAttentionGradGetWorkspaceSize failed"):
        attention.sum().backward()


@pytest.mark.parametrize(
    ("name", "values"),
    [("key_lengths", [4, 5]), ("query_lengths", [-1, 3]), ("block_table", [[0], [2]]), ("work_split", [0, 4, 3, 6])],
)
def test_flash_attention_fails_on_an_invalid_table(name, values):
    query, key = torch.randn(2, 3, 1, 16).half(), torch.randn(2, 4, 1, 16).half()
    with pytest.raises(RuntimeError, match="Trap"):
        ops.npu_flash_attention(query, key, key, **{name: torch.tensor(values, dtype=torch.int32)})


def test_flash_attention_reads_rows_beyond_the_copy_stride_limit():
    query, key, value = (torch.randn(1, 3, 129, 512).half() for _ in range(3))
    actual, _ = ops.npu_flash_attention(query, key, value, scale=0.04, causal=False)
    mask = torch.ones(1, 3, 3, dtype=torch.bool)
    assert_close(actual, compute_attention(query.double(), key.double(), value.double(), mask, 0.04))


def test_sparse_attention_over_the_indexer_result():
    index_query, index_key, weights = make_indexer_inputs(token_count=5, key_count=600)
    inputs = make_attention_inputs(token_count=5, key_count=600)
    query, key, value = inputs["query"], inputs["key"], inputs["value"]
    query_lengths, key_lengths = torch.tensor([[5, 4], [600, 30]], dtype=torch.int32)
    pages = torch.randperm(24)

    def store_in_pages(x):
        return x.reshape(24, 50, *x.shape[2:])[pages.argsort()]

    tables = {"query_lengths": query_lengths, "key_lengths": key_lengths, "block_table": pages.view(2, 12).int()}
    indices, scores = ops.npu_lightning_indexer_top_k(
        index_query, store_in_pages(index_key), weights, top_k=40, **tables
    )
    actual, _ = ops.npu_sparse_attention(
        query, store_in_pages(key), store_in_pages(value), indices, scale=0.2, **tables
    )

    causal_mask = make_causal_mask(query_lengths, key_lengths, 5, 600)
    products = torch.einsum("bshd,bkd->bshk", index_query.double(), index_key.double()).relu()
    all_scores = torch.einsum("bsh,bshk->bsk", weights.double(), products).masked_fill(~causal_mask, -math.inf)
    best = all_scores.topk(40)
    assert_close(scores, best.values)
    assert torch.equal(indices.long(), best.indices.masked_fill(best.values.isinf(), -1))
    mask = torch.zeros_like(causal_mask).scatter(-1, best.indices, True) & causal_mask
    assert_close(actual, compute_attention(query.double(), key.double(), value.double(), mask, 0.2))


def test_hyper_connections_and_their_gradients():
    x, _, scale, bias = make_hyper_connection_inputs()
    inputs = {"x": x, "phi": 0.1 * torch.randn(4 * 40, 6 * 4), "scale": scale, "bias": bias}

    def compute_actual(x, phi, scale, bias):
        projection = (x.flatten(-2).float() @ phi).unflatten(-1, (6, 4))
        layer_input, post_weights, residual_logits = ops.npu_hyper_connection_pre(x, projection, scale, bias)
        return ops.npu_hyper_connection_post(
            x, layer_input.tanh(), post_weights, ops.npu_sinkhorn_normalize(residual_logits)
        )

    def compute_expected(x, phi, scale, bias):
        normalized = torch.nn.functional.rms_norm(x.flatten(-2), [4 * 40], eps=1e-6)
        logits = scale[[0, 1, 2, 2, 2, 2], None] * (normalized @ phi).unflatten(-1, (6, 4)) + bias
        residual = (logits[..., 2:, :] - logits[..., 2:, :].amax(-1, keepdim=True)).exp()
        for axis in (-1, -2) * 20:
            residual = residual / (residual.sum(axis, keepdim=True) + 1e-6)
        layer_output = (logits[..., :1, :].sigmoid() @ x).tanh()
        return residual @ x + 2 * logits[..., 1, :, None].sigmoid() * layer_output

    assert_same_gradients(compute_actual, compute_expected, inputs)


def test_tiled_grouped_matmul():
    x, weight = torch.randint(-128, 128, (150, 70)), torch.randint(-128, 128, (3, 70, 40))
    expected = torch.cat([rows @ matrix for rows, matrix in zip(x.split([140, 0, 10]), weight, strict=True)])
    assert torch.equal(ops.npu_tiled_grouped_matmul(x.char(), weight.char(), [140, 0, 10]).long(), expected)
    assert_close(ops.npu_tiled_grouped_matmul(x.half() / 64, weight[:1].half()), x.double() / 64 @ weight[0].double())
    with pytest.raises(RuntimeError, match="561002"):
        ops.npu_tiled_grouped_matmul(x.char(), weight.char(), [140, 0, 11])


def test_cached_causal_conv1d_continues_from_its_state():
    x, weight, state = torch.randn(2, 9, 24).half(), torch.randn(4, 24).half(), torch.zeros(2, 3, 24).half()
    actual = torch.cat([ops.npu_cached_causal_conv1d(part, weight, state) for part in x.split([7, 1, 1], 1)], 1)
    expected = torch.nn.functional.conv1d(x.double().mT, weight.double().T[:, None], padding=3, groups=24)
    assert_close(actual, expected.mT[:, :9])
    assert torch.equal(state, x[:, -3:])


def test_rms_norm_rope_cache_update():
    (kv, gamma, cos, sin, slots, key_cache, rope_cache), _ = MODEL_SAMPLES["npu_rms_norm_rope_cache_update"]()
    ops.npu_rms_norm_rope_cache_update(kv, gamma, cos, sin, slots, key_cache, rope_cache)
    latent, first, second = kv.double().split([24, 4, 4], -1)
    rope = torch.cat([first, second], -1) * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]
    assert_close(key_cache.flatten(0, 1)[slots], torch.nn.functional.rms_norm(latent, [24], gamma.double(), 1e-6))
    assert_close(rope_cache.flatten(0, 1)[slots], rope)


@pytest.mark.parametrize("name", MODEL_SAMPLES)
def test_opcheck(name):
    arguments, options = MODEL_SAMPLES[name]()
    report = torch.library.opcheck(getattr(ops, name).default, tuple(arguments), options)
    assert set(report.values()) == {"SUCCESS"}
