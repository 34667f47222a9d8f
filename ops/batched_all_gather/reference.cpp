#include "omni_reference.h"

void reference(omni::Case &c)
{
    const omni::Tensor y = c.output("y");
    for (int64_t rank = 0; rank < c.rank_count(); ++rank) {
        int64_t column = 0;
        for (int64_t index = 0; index < c.length("x"); ++index) {
            for (const double value : c.rank_input(rank, "x", index)) {
                y(rank, column++) = value;
            }
        }
    }
}
