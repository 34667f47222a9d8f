#include "../common/slot_reference.h"

void inputs(omni::Case &c)
{
    SupplySlots(c, c.input("slots"), c.input("key_cache").dim(0) * c.input("key_cache").dim(1));
}

void reference(omni::Case &c)
{
    const omni::Tensor kv = c.input("kv"), gamma = c.input("gamma"), cos = c.input("cos"), sin = c.input("sin");
    const omni::Tensor slots = c.input("slots"), keyCache = c.output("key_cache"), ropeCache = c.output("rope_cache");
    const int64_t headCount = kv.dim(1), d = gamma.size(), r = cos.dim(1);
    const bool isInterleaved = c.attr("interleaved");
    for (int64_t token = 0; token < kv.dim(0); ++token) {
        for (int64_t head = 0; slots[token] >= 0 && head < headCount; ++head) {
            const double *x = &kv(token, head, 0);
            const int64_t cacheRow = slots[token] * headCount + head;
            double sumOfSquares = 0;
            for (int64_t i = 0; i < d; ++i) {
                sumOfSquares += x[i] * x[i];
            }
            const double norm = sqrt(sumOfSquares / d + c.attr("epsilon"));
            for (int64_t i = 0; i < d; ++i) {
                keyCache[cacheRow * d + i] = x[i] / norm * gamma[i];
            }
            for (int64_t i = 0; i < r; ++i) {
                const int64_t paired = isInterleaved ? i ^ 1 : (i + r / 2) % r;
                const double rotated = i < paired ? -x[d + paired] : x[d + paired];
                ropeCache[cacheRow * r + i] = x[d + i] * cos(token, i) + rotated * sin(token, i);
            }
        }
    }
}
