#include "../common/rotary_reference.h"

// The transpose of the forward rotation.
static void rotatePairsTransposed(const omni::Case &c, const omni::Tensor &dy, const omni::Tensor &dx)
{
    const omni::Tensor cos = c.input("cos"), sin = c.input("sin");
    ForEachPair(c, dy, [&](int64_t a, int64_t b, int64_t angleA, int64_t angleB) {
        dx[a] = dy[a] * cos[angleA] + dy[b] * sin[angleB];
        dx[b] = dy[b] * cos[angleB] - dy[a] * sin[angleA];
    });
}

void reference(omni::Case &c)
{
    rotatePairsTransposed(c, c.input("grad_q_embed"), c.output("grad_q"));
    rotatePairsTransposed(c, c.input("grad_k_embed"), c.output("grad_k"));
}
