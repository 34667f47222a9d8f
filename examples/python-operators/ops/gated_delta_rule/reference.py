"""The gated delta rule in float64."""

from typing import Any

import numpy as np


def reference(q: Any, k: Any, v: Any, g: Any, beta: Any, state: Any, *, scale: float) -> tuple[Any, Any]:
    out = np.empty_like(v)
    for t in range(q.shape[1]):
        state = state * np.exp(g[:, t, :, None, None])
        correction = beta[:, t, :, None] * (v[:, t] - np.einsum("bhk,bhkv->bhv", k[:, t], state))
        state = state + np.einsum("bhk,bhv->bhkv", k[:, t], correction)
        out[:, t] = scale * np.einsum("bhk,bhkv->bhv", q[:, t], state)
    return out, state
