"""Valid arguments for the operators that `test_model_operators.py` covers."""

import torch


def make_halves(*shapes):
    return [torch.randn(shape).half() for shape in shapes]


def make_attention_inputs(token_count=3, key_count=5):
    queries, keys, sinks = (2, token_count, 4), (2, key_count, 2), (3, 2)
    shapes = {
        "query": (*queries, 24),
        "key": (*keys, 24),
        "value": (*keys, 20),
        "query_rope": (*queries, 8),
        "key_rope": (*keys, 8),
        "sink_key": (*sinks, 24),
        "sink_value": (*sinks, 20),
        "sink_key_rope": (*sinks, 8),
    }
    return dict(zip(shapes, make_halves(*shapes.values()), strict=True))


def make_attention_arguments():
    return list(make_attention_inputs().values())[:3]


def make_attention_grad_arguments():
    grad_attention, attention = make_halves((2, 3, 4, 20), (2, 3, 4, 20))
    return [grad_attention, *make_attention_arguments(), attention, torch.full((2, 3, 4), 20.0)]


def make_indexer_inputs(token_count=3, key_count=5):
    return make_halves((2, token_count, 16, 32), (2, key_count, 32), (2, token_count, 16))


def make_hyper_connection_inputs():
    return [*make_halves((2, 5, 4, 40)), torch.randn(2, 5, 6, 4), torch.rand(3) + 0.5, torch.randn(6, 4)]


def make_mixing_inputs():
    return [*make_halves((2, 5, 40)), torch.randn(2, 5, 4), torch.randn(2, 5, 4, 4)]


def make_cache_update_inputs():
    slots = torch.tensor([5, 0, 2], dtype=torch.int32)
    return [*make_halves((3, 2, 32), (24,), (3, 8), (3, 8)), slots, *make_halves((2, 4, 2, 24), (2, 4, 2, 8))]


def require_gradients(tensors):
    return [x.requires_grad_() for x in tensors]


MODEL_SAMPLES = {
    "npu_cached_causal_conv1d": lambda: (make_halves((2, 5, 24), (4, 24), (2, 3, 24)), {"silu": True}),
    "npu_flash_attention": lambda: (make_attention_arguments(), {"scale": 0.2}),
    "npu_flash_attention_grad": lambda: (make_attention_grad_arguments(), {"scale": 0.2}),
    "npu_hyper_connection_post": lambda: (require_gradients([*make_halves((2, 5, 4, 40)), *make_mixing_inputs()]), {}),
    "npu_hyper_connection_post_grad": lambda: ([*make_halves((2, 5, 4, 40), (2, 5, 4, 40)), *make_mixing_inputs()], {}),
    "npu_hyper_connection_pre": lambda: (require_gradients(make_hyper_connection_inputs()), {}),
    "npu_hyper_connection_pre_grad": lambda: ([*make_mixing_inputs(), *make_hyper_connection_inputs()], {}),
    "npu_lightning_indexer_top_k": lambda: (make_indexer_inputs(), {"top_k": 4}),
    "npu_rms_norm_rope_cache_update": lambda: (make_cache_update_inputs(), {}),
    "npu_sparse_attention": lambda: ([*make_attention_arguments(), torch.randint(5, (2, 3, 2)).int()], {}),
    "npu_tiled_grouped_matmul": lambda: (make_halves((5, 16), (2, 16, 8)), {"group_rows": [2, 3]}),
}
