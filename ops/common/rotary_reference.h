// Iterates over the element pairs of rotary position embedding, for the forward and gradient references.
#ifndef OMNI_ROTARY_REFERENCE_H
#define OMNI_ROTARY_REFERENCE_H

#include "omni_reference.h"

// Calls visit(a, b, angleA, angleB) with a pair's indices in `heads`, and those of its cosines and sines.
template <typename Visitor>
void ForEachPair(const omni::Case &c, const omni::Tensor &heads, Visitor visit)
{
    const int64_t d = heads.dim(-1);
    const bool interleaved = c.attr("interleaved");
    for (int64_t head = 0; head < heads.size() / d; ++head) {
        const int64_t token = head / heads.dim(-2);
        for (int64_t pair = 0; pair < d / 2; ++pair) {
            const int64_t a = interleaved ? 2 * pair : pair;
            const int64_t b = interleaved ? a + 1 : a + d / 2;
            visit(head * d + a, head * d + b, token * d + a, token * d + b);
        }
    }
}

#endif
