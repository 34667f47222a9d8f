"""The example's Triton and PyPTO operators through an installed emulated wheel."""

import omni_python_ops as ops
import pytest
import torch


def make_inputs():
    torch.manual_seed(0)
    q, k, v = (torch.randn(1, 1, 2, 8).half() for _ in range(3))
    return q, k, v, -torch.rand(1, 1, 2), torch.rand(1, 1, 2), torch.randn(1, 2, 8, 8).transpose(2, 3)


def compute_step(q, k, v, g, beta, state, scale):
    q, k, v = (x[:, 0].float() for x in (q, k, v))
    state = state * g[:, 0, :, None, None].exp()
    error = beta[:, 0, :, None] * (v - torch.einsum("bhk,bhkv->bhv", k, state))
    state = state + k[..., None] * error[..., None, :]
    return scale * torch.einsum("bhk,bhkv->bhv", q, state)[:, None].half(), state


def test_triton_operator_allocates_its_output_and_updates_a_view():
    inputs = make_inputs()
    expected, expected_state = compute_step(*inputs, 0.5)
    torch.testing.assert_close(torch.ops.custom.npu_gated_delta_rule(*inputs, scale=0.5), expected)
    torch.testing.assert_close(inputs[-1], expected_state)

    inputs, out = make_inputs(), torch.empty_like(expected)
    ops.npu_gated_delta_rule.out(*inputs, out=out)
    torch.testing.assert_close(out, 2 * expected)


def test_triton_call_is_checked_against_the_manifest():
    *inputs, state = make_inputs()
    with pytest.raises(ValueError, match="`state`"):
        ops.npu_gated_delta_rule(*inputs, state[:, :1])
    wide = torch.ones(1, 1, 2, 129).half()
    with pytest.raises(ValueError, match="does not meet the precondition `dk <= 128`"):
        ops.npu_gated_delta_rule(wide, wide, *inputs[2:], torch.zeros(1, 2, 129, 8))


def test_pypto_operator_has_shapes_and_never_returns_uncomputed_results():
    x = torch.ones(4, 256, dtype=torch.bfloat16)
    y, scale = ops.npu_row_quantize(x.to("meta"))
    assert (y.dtype, scale.shape) == (torch.int8, (4, 1))
    with pytest.raises(NotImplementedError, match="only on an NPU"):
        ops.npu_row_quantize(x)
