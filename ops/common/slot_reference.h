// Supplies the indices with which an operator writes into a cache.
#ifndef OMNI_SLOT_REFERENCE_H
#define OMNI_SLOT_REFERENCE_H

#include "omni_reference.h"

// Distinct slots, in descending order from a random one. Every fifth entry, and each beyond the slots, is padding.
inline void SupplySlots(omni::Case &c, const omni::Tensor &slots, int64_t slotCount)
{
    const int64_t firstSlot = c.random(slotCount), step = slotCount % 2 == 0 ? 1 : 2;
    for (int64_t i = 0; i < slots.size(); ++i) {
        slots[i] = i % 5 == 2 || i >= slotCount ? -1 : (firstSlot + (slotCount - i) * step) % slotCount;
    }
}

#endif
