#include "../common/attention_reference.h"

// The work split has random boundaries, since every valid split must give the same result.
void inputs(omni::Case &c)
{
    SupplySequenceTables(c);
    if (c.has("work_split")) {
        const omni::Tensor split = c.input("work_split"), query = c.input("query");
        const int64_t rowCount = query.dim(0) * query.dim(1) * query.dim(2);
        for (int64_t part = 1; part < split.size(); ++part) {
            const int64_t remainingPartCount = split.size() - part, remainingRowCount = rowCount - split[part - 1];
            split[part] = remainingPartCount == 1
                              ? rowCount
                              : split[part - 1] + c.random(2 * remainingRowCount / remainingPartCount + 1);
        }
    }
}

void reference(omni::Case &c)
{
    ComputeAttention(c, Rows(c, "attention", true), c.output("lse"));
}
