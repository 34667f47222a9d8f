#include "omni_reference.h"

// Groups of random sizes, of which every fourth is empty.
void inputs(omni::Case &c)
{
    if (!c.has("group_rows")) {
        return;
    }
    const omni::Tensor groupRows = c.input("group_rows");
    int64_t remainingRowCount = c.input("x").dim(0);
    for (int64_t group = 0; group < groupRows.size(); ++group) {
        const int64_t remainingGroupCount = groupRows.size() - group;
        const int64_t rowCount = group % 4 == 1 ? 0 : c.random(2 * remainingRowCount / remainingGroupCount + 1);
        groupRows[group] = remainingGroupCount == 1 ? remainingRowCount : rowCount;
        remainingRowCount -= groupRows[group];
    }
}

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), weight = c.input("weight"), y = c.output("y");
    const int64_t k = x.dim(1), n = y.dim(1);
    const int64_t depthStride = c.attr("transposed_weight") ? 1 : n, columnStride = c.attr("transposed_weight") ? k : 1;
    for (int64_t group = 0, row = 0; group < weight.dim(0); ++group) {
        const int64_t endRow = row + (c.has("group_rows") ? c.input("group_rows")[group] : x.dim(0));
        for (; row < endRow; ++row) {
            double *sums = &y[row * n];
            for (int64_t i = 0; i < k; ++i) {
                const double left = x[row * k + i], *right = &weight[group * k * n + i * depthStride];
                for (int64_t column = 0; column < n; ++column) {
                    sums[column] += left * right[column * columnStride];
                }
            }
        }
    }
}
