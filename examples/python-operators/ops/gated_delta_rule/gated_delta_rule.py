"""The gated delta rule, token by token. A program keeps some columns of one head's state on the chip."""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def recurrence(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    g: tl.tensor,
    beta: tl.tensor,
    state: tl.tensor,
    out: tl.tensor,
    scale: tl.tensor,
    tokens: tl.tensor,
    heads: tl.tensor,
    dk: tl.tensor,
    dv: tl.tensor,
    BLOCK_K: tl.constexpr,
    BLOCK_V: tl.constexpr,
) -> None:
    sequence_head = tl.program_id(0).to(tl.int64)
    rows = tl.arange(0, BLOCK_K)
    columns = tl.program_id(1) * BLOCK_V + tl.arange(0, BLOCK_V)
    row_mask, column_mask = rows < dk, columns < dv
    state_pointers = state + (sequence_head * dk + rows[:, None]) * dv + columns[None, :]
    tile_mask = row_mask[:, None] & column_mask[None, :]
    state_tile = tl.load(state_pointers, mask=tile_mask, other=0.0)

    first_offset = sequence_head // heads * tokens * heads + sequence_head % heads
    for token in range(tokens):
        offset = first_offset + token * heads
        query = tl.load(q + offset * dk + rows, mask=row_mask, other=0.0).to(tl.float32)
        key = tl.load(k + offset * dk + rows, mask=row_mask, other=0.0).to(tl.float32)
        value = tl.load(v + offset * dv + columns, mask=column_mask, other=0.0).to(tl.float32)
        state_tile *= tl.exp(tl.load(g + offset))
        correction = tl.load(beta + offset) * (value - tl.sum(key[:, None] * state_tile, 0))
        state_tile += key[:, None] * correction[None, :]
        result = scale * tl.sum(query[:, None] * state_tile, 0)
        tl.store(out + offset * dv + columns, result.to(out.dtype.element_ty), mask=column_mask)
    tl.store(state_pointers, state_tile, mask=tile_mask)


def gated_delta_rule(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    g: torch.Tensor,
    beta: torch.Tensor,
    state: torch.Tensor,
    out: torch.Tensor,
    *,
    scale: float = 1.0,
) -> None:
    """Writes `out`, and leaves the final state in `state`."""
    batch, tokens, heads, dk = q.shape
    dv = v.shape[-1]
    token_shape = (batch, tokens, heads)
    shapes = [
        q.shape,
        q.shape,
        (*token_shape, dv),
        token_shape,
        token_shape,
        (batch, heads, dk, dv),
        (*token_shape, dv),
    ]
    tensors = (q, k, v, g, beta, state, out)
    if [tensor.shape for tensor in tensors] != shapes or not all(tensor.is_contiguous() for tensor in tensors):
        raise ValueError(f"the tensors must be contiguous, with the shapes {shapes}")
    if dk > 128:
        raise ValueError("a key may have 128 elements at most")
    grid = (batch * heads, triton.cdiv(dv, 32))
    recurrence[grid](*tensors, scale, tokens, heads, dk, dv, BLOCK_K=64 if dk <= 64 else 128, BLOCK_V=32)
