#include "../common/attention_reference.h"

// Lists of random positions, with runs of consecutive ones. Those of odd tokens have random lengths.
void inputs(omni::Case &c)
{
    SupplySequenceTables(c);
    const omni::Tensor indices = c.input("key_indices");
    for (int64_t sequence = 0; sequence < indices.dim(0); ++sequence) {
        const int64_t keyLength = GetKeyLength(c, sequence);
        for (int64_t token = 0, position = 0; token < indices.dim(1); ++token) {
            const int64_t count = keyLength == 0 ? 0 : token % 2 == 0 ? indices.dim(2) : c.random(indices.dim(2) + 1);
            for (int64_t i = 0; i < indices.dim(2); ++i) {
                position = c.random(2) == 0 && position + 1 < keyLength ? position + 1 : c.random(keyLength);
                indices(sequence, token, i) = i < count ? position : -1;
            }
        }
    }
}

void reference(omni::Case &c)
{
    ComputeAttention(c, Rows(c, "attention", true), c.output("lse"));
}
