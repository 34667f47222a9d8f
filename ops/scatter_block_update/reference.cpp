#include "omni_reference.h"

// Distinct slots in a random order, mixed with padding tokens whose indices are just outside the valid range.
void inputs(omni::Case &c)
{
    const omni::Tensor cache = c.input("cache"), indices = c.input("indices");
    const int64_t blockSize = cache.dim(1), tokenCount = indices.dim(0);
    int64_t freeSlotCount = cache.dim(0) * blockSize;
    int64_t *slots = new int64_t[freeSlotCount];
    for (int64_t slot = 0; slot < freeSlotCount; ++slot) {
        slots[slot] = slot;
    }
    for (int64_t token = 0; token < tokenCount; ++token) {
        if (freeSlotCount == 0) {
            indices(token, 0) = indices(token, 1) = -1;
            continue;
        }
        int64_t &chosenSlot = slots[c.random(freeSlotCount)];
        indices(token, 0) = token % 22 == 5 ? -1 : token % 22 == 16 ? cache.dim(0) : chosenSlot / blockSize;
        indices(token, 1) = token % 26 == 7 ? blockSize : token % 26 == 20 ? -1 : chosenSlot % blockSize;
        chosenSlot = slots[--freeSlotCount];
    }
    delete[] slots;
}

void reference(omni::Case &c)
{
    const omni::Tensor indices = c.input("indices"), update = c.input("update"), cache = c.output("cache");
    const int64_t width = update.dim(0) == 0 ? 0 : update.size() / update.dim(0);
    for (int64_t token = 0; token < update.dim(0); ++token) {
        const int64_t block = indices(token, 0), slot = indices(token, 1);
        if (block < 0 || block >= cache.dim(0) || slot < 0 || slot >= cache.dim(1)) {
            continue;
        }
        for (int64_t i = 0; i < width; ++i) {
            cache[(block * cache.dim(1) + slot) * width + i] = update[token * width + i];
        }
    }
}
