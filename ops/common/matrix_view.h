// Matrices whose rows are scattered over a tensor in global memory: by a stride, a page table or a list of indices.
#ifndef OMNI_MATRIX_VIEW_H
#define OMNI_MATRIX_VIEW_H

#include "kernel_tools.h"

namespace omni {
// A part of an int32 tensor, whose entries must be from 0 to `limit` - 1.
struct IndexTable {
    GM_ADDR address = nullptr;
    uint64_t offset = 0;
    uint32_t limit = 0;

    __aicore__ inline int32_t GetUncheckedEntry(uint32_t index) const
    {
        return MakeGlobalTensor<int32_t>(address).GetValue(offset + index);
    }

    __aicore__ inline uint32_t GetEntry(uint32_t index) const
    {
        const uint32_t entry = static_cast<uint32_t>(GetUncheckedEntry(index));
        RequireValidInput(entry < limit);
        return entry;
    }
};

// Rows that one copy instruction can move. They start at the tensor's row `firstRow`, and are `RowMap::step` apart.
struct RowRun {
    uint64_t firstRow;
    uint32_t rowCount;
};

// Maps row i of a matrix to row `base + i / pageLength * pageStep + i % pageLength * step` of a tensor.
struct RowMap {
    uint64_t base = 0;
    uint32_t step = 1;
    // 0 if all rows are in one page.
    uint32_t pageLength = 0;
    uint64_t pageStep = 0;
    // If present, these replace `i / pageLength` and `i` by their entries.
    IndexTable pageTable, rowTable;

    __aicore__ inline RowRun GetRun(uint32_t row, uint32_t maxRowCount) const
    {
        uint32_t rowCount = maxRowCount;
        if (rowTable.address != nullptr) {
            const uint32_t firstEntry = rowTable.GetEntry(row);
            rowCount = 1;
            while (rowCount < maxRowCount && rowTable.GetEntry(row + rowCount) == firstEntry + rowCount) {
                ++rowCount;
            }
            row = firstEntry;
        }
        if (pageLength == 0) {
            return {base + static_cast<uint64_t>(row) * step, rowCount};
        }
        const uint32_t page = pageTable.address == nullptr ? row / pageLength : pageTable.GetEntry(row / pageLength);
        const uint32_t rowInPage = row % pageLength;
        return {base + page * pageStep + static_cast<uint64_t>(rowInPage) * step,
                GetMin(rowCount, pageLength - rowInPage)};
    }
};

template <typename T>
struct MatrixView {
    GM_ADDR address;
    // The number of elements in a row of the tensor.
    uint32_t width;
    uint32_t rowCount, columnCount;
    uint32_t firstRow = 0, firstColumn = 0;
    RowMap rows;

    // The first `count` rows of a dense tensor, from its row `base`.
    __aicore__ inline MatrixView(GM_ADDR tensor, uint32_t tensorWidth, uint32_t count, uint64_t base = 0)
        : address(tensor), width(tensorWidth), rowCount(count), columnCount(tensorWidth)
    {
        rows.base = base;
    }

    __aicore__ inline MatrixView SliceRows(uint32_t first, uint32_t count) const
    {
        MatrixView slice = *this;
        slice.firstRow += first;
        slice.rowCount = GetMin(count, rowCount - first);
        return slice;
    }

    __aicore__ inline MatrixView SliceColumns(uint32_t first, uint32_t count) const
    {
        MatrixView slice = *this;
        slice.firstColumn += first;
        slice.columnCount = GetMin(count, columnCount - first);
        return slice;
    }

    __aicore__ inline RowRun GetRun(uint32_t row) const { return rows.GetRun(firstRow + row, rowCount - row); }

    // The number of elements from one row of a run to the next.
    __aicore__ inline uint64_t GetRunStride() const { return static_cast<uint64_t>(rows.step) * width; }

    __aicore__ inline AscendC::GlobalTensor<T> GetRunStart(const RowRun &run) const
    {
        return MakeGlobalTensor<T>(address)[run.firstRow * width + firstColumn];
    }
};
} // namespace omni

#endif
