#include "../common/rotary_reference.h"

static void rotatePairs(const omni::Case &c, const omni::Tensor &x, const omni::Tensor &y)
{
    const omni::Tensor cos = c.input("cos"), sin = c.input("sin");
    ForEachPair(c, x, [&](int64_t a, int64_t b, int64_t angleA, int64_t angleB) {
        y[a] = x[a] * cos[angleA] - x[b] * sin[angleA];
        y[b] = x[b] * cos[angleB] + x[a] * sin[angleB];
    });
}

void reference(omni::Case &c)
{
    rotatePairs(c, c.input("q"), c.output("q_embed"));
    rotatePairs(c, c.input("k"), c.output("k_embed"));
}
