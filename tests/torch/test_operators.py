"""The bundled operators through an installed emulated wheel, against PyTorch expressions of them."""

import math
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import omni_ops
import pytest
import torch
from model_samples import MODEL_SAMPLES

ops = torch.ops.custom
DTYPES = [torch.float16, torch.bfloat16, torch.float32]


@pytest.fixture(autouse=True)
def seed_random():
    torch.manual_seed(0)


def assert_close(actual, expected, dtype=None):
    tolerance = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 2e-5}[dtype or actual.dtype]
    torch.testing.assert_close(actual.double(), expected.double(), rtol=tolerance, atol=tolerance)


def make_norm_inputs(dtype=torch.float32, rows=(3, 5), norm=(4, 9)):
    return [torch.randn(shape).to(dtype) for shape in (rows + norm, rows + norm, norm)]


def make_rotary_inputs(dtype=torch.float32):
    return [torch.randn(shape).to(dtype) for shape in ((2, 7, 4, 16), (2, 7, 2, 16), (2, 7, 16), (2, 7, 16))]


def apply_rotary(x, cos, sin, interleaved):
    if interleaved:
        rotated = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    else:
        first, second = x.chunk(2, -1)
        rotated = torch.cat([-second, first], -1)
    return x * cos.unsqueeze(-2) + rotated * sin.unsqueeze(-2)


def make_scatter_inputs():
    return torch.randn(4, 8, 2, 5), torch.tensor([[3, 1], [0, 7], [2, 2]]), torch.randn(3, 2, 5)


def make_attention_inputs(dtype=torch.float32):
    query, key, value = (torch.randn(shape).to(dtype) for shape in ((2, 4, 3, 16), (2, 2, 9, 16), (2, 2, 9, 16)))
    return query, [key], [value], 4, 2


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("offset", [False, True])
def test_gamma_add_rms_norm(dtype, offset):
    x1, x2, gamma = make_norm_inputs(dtype)
    y, rstd, x = ops.npu_gamma_add_rms_norm(x1, x2, gamma, 0.25, addGammaOffset=offset)
    assert torch.equal(x, x1 + x2)
    assert (y.dtype, rstd.dtype) == (dtype, torch.float32)
    assert_close(y, torch.nn.functional.rms_norm(x.double(), gamma.shape, gamma.double() + offset, 0.25))
    assert_close(rstd, (x.double().square().mean((-2, -1), keepdim=True) + 0.25).rsqrt())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_embedding_and_its_gradient(dtype, interleaved):
    q, k, cos, sin = make_rotary_inputs(dtype)
    leaves = [x.double().requires_grad_() for x in (q, k)]
    expected = [apply_rotary(x, cos.double(), sin.double(), interleaved) for x in leaves]
    actual = ops.npu_rotary_embedding_qk(q.requires_grad_(), k.requires_grad_(), cos, sin, interleaved)
    weights = [torch.randn_like(x) for x in actual]
    gradients = torch.autograd.grad(actual, (q, k), weights)
    expected_gradients = torch.autograd.grad(expected, leaves, [weight.double() for weight in weights])
    for actual_tensor, expected_tensor in zip([*actual, *gradients], [*expected, *expected_gradients], strict=True):
        assert_close(actual_tensor, expected_tensor)


def test_scatter_block_update_writes_strided_view_in_place():
    _, indices, update = make_scatter_inputs()
    base_tensor = torch.randn(2, 8, 4, 2, 5)
    expected = base_tensor.clone()
    expected[1].transpose(0, 1)[indices[:, 0], indices[:, 1]] = update
    assert ops.npu_scatter_block_update(base_tensor[1].transpose(0, 1), indices, update) is None
    assert torch.equal(base_tensor, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sinkhorn_normalize(dtype):
    x = torch.randn(5, 4, 4).to(dtype)
    expected = (x.double() - x.double().amax(-1, keepdim=True)).exp()
    for axis in (-1, -2) * 3:
        expected = expected / (expected.sum(axis, keepdim=True) + 1e-6)
    assert_close(ops.npu_sinkhorn_normalize(x, iterations=3), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sink_attention(dtype):
    query, [key], [value], head_count, kv_head_count = make_attention_inputs(dtype)
    lengths = [9, 6]
    keys, values = ([x[b : b + 1, :, :n] for b, n in enumerate(lengths)] for x in (key, value))
    options = {"scale": 0.25, "layout": "BNSD", "sink_tokens": 1, "window": 2, "key_lengths": lengths}
    attention, lse = ops.npu_sink_attention(query, keys, values, head_count, kv_head_count, return_lse=True, **options)
    for b, length in enumerate(lengths):
        position, last_key = torch.arange(length), torch.arange(length - 3, length)[:, None]
        visible_mask = (position <= last_key) & ((position < 1) | (position > last_key - 2))
        k, v = (x[b][0].double().repeat_interleave(2, 0) for x in (keys, values))
        scores = (0.25 * query[b].double() @ k.mT).masked_fill(~visible_mask, -math.inf)
        assert_close(attention[b], scores.softmax(-1) @ v)
        assert_close(lse[b], scores.logsumexp(-1), dtype)
    padded, no_lse = ops.npu_sink_attention(query, [key], [value], head_count, kv_head_count, **options)
    assert_close(padded, attention)
    assert no_lse.numel() == 0


SAMPLES = {
    "npu_gamma_add_rms_norm": lambda: (make_norm_inputs(), {}),
    "npu_rotary_embedding_qk": lambda: ([x.requires_grad_(i < 2) for i, x in enumerate(make_rotary_inputs())], {}),
    "npu_rotary_embedding_qk_grad": lambda: (make_rotary_inputs(), {"interleaved": True}),
    "npu_scatter_block_update": lambda: (make_scatter_inputs(), {}),
    "npu_sinkhorn_normalize": lambda: ([torch.randn(5, 4, 4, requires_grad=True)], {}),
    "npu_sinkhorn_normalize_grad": lambda: ([torch.randn(5, 4, 4), torch.randn(5, 4, 4)], {}),
    "npu_sink_attention": lambda: (
        make_attention_inputs(),
        {"layout": "BNSD", "key_lengths": [9, 6], "return_lse": True},
    ),
}


def test_every_bundled_operator_has_a_sample():
    """Except those that need several devices, and AI CPU operators, which need a later CANN than the wheel's."""
    names = []
    for path in (Path(__file__).parents[2] / "manifests").glob("*.toml"):
        manifest = tomllib.loads(path.read_text())
        if manifest.get("engine") != "aicpu" and "devices" not in manifest["verify"]:
            names.append(f"npu_{path.stem}")
    assert sorted(SAMPLES | MODEL_SAMPLES) == sorted(names)


@pytest.mark.parametrize("name", SAMPLES)
def test_opcheck(name):
    arguments, options = SAMPLES[name]()
    report = torch.library.opcheck(getattr(ops, name).default, tuple(arguments), options)
    assert set(report.values()) == {"SUCCESS"}


def test_compile_traces_one_graph_for_every_size():
    graphs = []

    def model(x1, x2, gamma, cache, indices):
        y = omni_ops.npu_gamma_add_rms_norm(x1, x2, gamma)[0]
        ops.npu_scatter_block_update(cache, indices, y)
        return y + 1

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for token_count in (3, 7):
        inputs = make_norm_inputs(rows=(token_count,), norm=(11,))
        indices = torch.stack([torch.arange(token_count) % 4, torch.arange(token_count)], 1)
        caches = torch.zeros(2, 4, 8, 11).unbind()
        caches = [cache.clone() for cache in caches]
        assert torch.equal(compiled(*inputs, caches[0], indices), model(*inputs, caches[1], indices))
        assert torch.equal(*caches) and caches[0].any()
    assert len(graphs) == 1


def test_graph_capture_variants_match_default_overload():
    inputs = make_norm_inputs()
    expected = ops.npu_gamma_add_rms_norm(*inputs)
    y, rstd, x = ops.npu_gamma_add_rms_norm_infer_output(*inputs)
    workspace = ops.npu_gamma_add_rms_norm_get_max_workspace(*inputs)
    assert workspace.dtype == torch.uint8
    ops.npu_gamma_add_rms_norm.out(*inputs, y=y, rstd=rstd, x=x, workspace=workspace)
    assert all(map(torch.equal, (y, rstd, x), expected))
    with pytest.raises(ValueError, match="`rstd` has the shape"):
        ops.npu_gamma_add_rms_norm.out(*inputs, y=y, rstd=rstd[1:], x=x)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_error_names_invalid_argument(device):
    x1, x2, gamma = (x.to(device) for x in make_norm_inputs())
    norm = ops.npu_gamma_add_rms_norm
    with pytest.raises(TypeError, match="`x1` is torch.int32 and must be torch.bfloat16 or"):
        norm(x1.int(), x2, gamma)
    with pytest.raises(TypeError, match="`gamma` is torch.float16 and must be torch.float32, to match"):
        norm(x1, x2, gamma.half())
    with pytest.raises(ValueError, match=r"`x2` has the shape \[2, 5, 4, 9\].*rows is \[3, 5\] by `x1`"):
        norm(x1, x2[1:], gamma)
    with pytest.raises(ValueError, match=r"norm is \[4, 8\] by `gamma`"):
        norm(x1, x2, gamma[:, 1:])
    query = torch.randn(1, 2, 10, device=device)
    with pytest.raises(ValueError, match="`layout` = BNSD, or"):
        ops.npu_sink_attention(query, [query], [query], 2, 2, layout="SBH")
    with pytest.raises(ValueError, match="`query` has the shape.*by `num_heads`"):
        ops.npu_sink_attention(query, [query], [query], 3, 3, layout="BSH")


def test_tiling_failure_raises_and_next_call_succeeds():
    odd_width = torch.randn(2, 1, 3)
    with pytest.raises(RuntimeError, match="aclnnRotaryEmbeddingQkGetWorkspaceSize failed with error 561002"):
        ops.npu_rotary_embedding_qk(odd_width, odd_width, odd_width[:, 0], odd_width[:, 0])
    assert ops.npu_gamma_add_rms_norm(*make_norm_inputs(rows=(0,)))[0].shape == (0, 4, 9)


def test_an_unused_output_adds_no_gradient():
    q, k, cos, sin = make_rotary_inputs()
    ops.npu_rotary_embedding_qk(q.requires_grad_(), k.requires_grad_(), cos, sin)[0].sum().backward()
    assert q.grad.any()
    assert not k.grad.any()


def test_missing_gradient_raises():
    x1, x2, gamma = make_norm_inputs()
    with pytest.raises(RuntimeError, match="not implemented"):
        ops.npu_gamma_add_rms_norm(x1.requires_grad_(), x2, gamma)[0].sum().backward()
    q, k, cos, sin = make_rotary_inputs()
    with pytest.raises(NotImplementedError, match="no gradient for `cos`"):
        ops.npu_rotary_embedding_qk(q, k, cos.requires_grad_(), sin)[0].sum().backward()


def test_autograd_detects_in_place_write():
    cache, indices, update = make_scatter_inputs()
    loss = (torch.ones_like(cache, requires_grad=True) * cache).sum()
    ops.npu_scatter_block_update(cache, indices, update)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(NotImplementedError, match="writes in place"):
        ops.npu_scatter_block_update(cache, indices, update.requires_grad_())
    with torch.inference_mode():
        ops.npu_scatter_block_update(cache.clone(), indices, update)


def test_concurrent_calls_are_isolated():
    inputs = [make_norm_inputs() for _ in range(4)]
    results = {}

    def run_operator(index):
        results[index] = [ops.npu_gamma_add_rms_norm(*inputs[index])[2] for _ in range(10)]

    threads = [threading.Thread(target=run_operator, args=(index,)) for index in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert all(torch.equal(x, inputs[index][0] + inputs[index][1]) for index in range(4) for x in results[index])


def test_emulated_wheel_import_fails_with_torch_npu(tmp_path):
    (tmp_path / "torch_npu.py").touch()
    completed = subprocess.run(
        [sys.executable, "-c", "import omni_ops"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "is an emulated build" in completed.stderr
