// The batches of a Matmul object, as one product after another.
#pragma once

#include "matmul_state.h"

namespace _omni {

class BatchMatmulState : public MatmulState {
public:
    void SetBatchNum(int32_t leftCount, int32_t rightCount) { batchCounts[0] = leftCount, batchCounts[1] = rightCount; }

protected:
    // The arguments of `IterateBatch`. A stride is the distance between matrices in elements, or 0 for the default.
    struct BatchRequest {
        int64_t leftCount, rightCount, leftStride, rightStride;
        bool accumulates;
        uint8_t atomicMode;
    };

    // `loopIndex` counts the batches of `IterateNBatch`.
    void RunBatch(Operand dst, const BatchRequest& request, int64_t loopIndex, Site site) {
        if (!isActive) return;
        int64_t count = max(request.leftCount, request.rightCount);
        Require(left.layout != LayoutMode::NONE, "the types of a batch `Matmul` have a `LayoutMode`", site);
        Require(request.leftCount > 0 && request.rightCount > 0 && count % request.leftCount == 0 &&
                count % request.rightCount == 0, "one of `batchA` and `batchB` is a multiple of the other", site);
        const TCubeTiling& info = tiling;
        Axes leftAxes{info.ALayoutInfoB, info.ALayoutInfoS, info.ALayoutInfoN, info.ALayoutInfoG, info.ALayoutInfoD};
        Axes rightAxes{info.BLayoutInfoB, info.BLayoutInfoS, info.BLayoutInfoN, info.BLayoutInfoG, info.BLayoutInfoD};
        Axes outputAxes{info.CLayoutInfoB, info.CLayoutInfoS1, info.CLayoutInfoN, info.CLayoutInfoG, info.CLayoutInfoS2};
        if (output.format == CubeFormat::ND_ALIGN) outputAxes.d = RoundUp(outputAxes.d, 256 / output.bits);
        // A C without the G axis gets the sum over it.
        int64_t termCount = left.layout != LayoutMode::NORMAL && outputAxes.g == 1 ? max(leftAxes.g, rightAxes.g) : 1;
        termCount = max(min(termCount, count), 1);

        bool isSingle = constants.cfg.batchMode == BatchMode::SINGLE_LARGE_THAN_L1;
        int64_t m = isSingle ? info.M : info.singleCoreM, n = isSingle ? info.N : info.singleCoreN;
        int64_t k = isSingle ? info.Ka : info.singleCoreK;
        int64_t leftSize = left.isTransposed ? GetMatrixSize(left, k, m) : GetMatrixSize(left, m, k);
        int64_t rightSize = right.isTransposed ? GetMatrixSize(right, n, k) : GetMatrixSize(right, k, n);
        int64_t leftStride = BeginBatch(left, leftAxes, leftSize, request.leftStride, isSingle);
        int64_t rightStride = BeginBatch(right, rightAxes, rightSize, request.rightStride, isSingle);
        int64_t stride = BeginBatch(output, outputAxes, GetMatrixSize(output, m, n), 0, true);

        Operand inputs[] = {left.tensor, right.tensor, bias};
        uint64_t leftStart = left.tensor.address + GetLoopOffset(left, leftAxes, loopIndex * request.leftCount);
        uint64_t rightStart = right.tensor.address + GetLoopOffset(right, rightAxes, loopIndex * request.rightCount);
        dst.address += GetLoopOffset(output, outputAxes, loopIndex * count / termCount);
        for (int64_t first = 0; first < count; first += termCount) {
            for (Restart(); AdvanceBlock(site);) {
                blockDepth = info.singleCoreK;
                for (int64_t index = first; index < first + termCount; index++) {
                    int64_t leftIndex = SelectInput(index, count, request.leftCount, leftAxes, rightAxes);
                    int64_t rightIndex = SelectInput(index, count, request.rightCount, rightAxes, leftAxes);
                    left.tensor.address = leftStart + leftIndex * leftStride * left.bits / 8;
                    right.tensor.address = rightStart + rightIndex * rightStride * right.bits / 8;
                    int64_t biasIndex = constants.cfg.isBiasBatch ? (loopIndex * count + first) / termCount : 0;
                    bias.address = inputs[2].address + biasIndex * n * biasBytes;
                    ComputeBlock(request.accumulates || index > first, true, site);
                }
                Operand matrix = dst;
                matrix.address += first / termCount * stride * output.bits / 8;
                WriteBlock(matrix, request.atomicMode, false, site);
            }
        }
        left.tensor = inputs[0], right.tensor = inputs[1], bias = inputs[2];
        left.batchRowStride = right.batchRowStride = output.batchRowStride = -1;
        Restart();
    }

    // The next results of `IterateNBatch` in the workspace, and their number of elements.
    Tensor TakeBatchResult(int64_t count) {
        Tensor result(Space::Global, output.tensor.element);
        result.address = workspace.address + takenBytes, result.limit = workspace.limit;
        result.bytes = count * GetMatrixSize(output, tiling.singleCoreM, tiling.singleCoreN) * output.bits / 8;
        takenBytes += result.bytes;
        return result;
    }

    int64_t batchCounts[2] = {}, biasBytes = 0, takenBytes = 0;

private:
    // The sizes of a layout's axes B, S, N, G and D.
    struct Axes {
        int64_t b, s, n, g, d;
    };

    int64_t GetMatrixSize(const MatmulMatrix& matrix, int64_t rowCount, int64_t rowLength) const {
        int64_t blockLength = 256 / matrix.bits;
        if (matrix.format == CubeFormat::NZ || IsInCube(matrix.tensor)) {
            return RoundUp(rowCount, 16) * RoundUp(rowLength, &matrix == &output ? max(blockLength, 16) : blockLength);
        }
        return rowCount * RoundUp(rowLength, matrix.format == CubeFormat::ND_ALIGN ? blockLength : 1);
    }

    // Sets the distance between rows, and returns that between matrices.
    static int64_t BeginBatch(MatmulMatrix& matrix, const Axes& axes, int64_t matrixSize, int64_t requestedStride,
                              bool hasOriginalShape) {
        bool isInterleaved = matrix.layout == LayoutMode::BSNGD || matrix.layout == LayoutMode::SBNGD;
        matrix.batchRowStride = !isInterleaved ? (hasOriginalShape ? -1 : 0)
                                : (matrix.layout == LayoutMode::SBNGD ? axes.b : 1) * axes.n * axes.g * axes.d;
        return isInterleaved ? axes.d : requestedStride ? requestedStride : matrixSize;
    }

    // The offset in bytes of the matrix `index` of a whole tensor.
    static int64_t GetLoopOffset(const MatmulMatrix& matrix, const Axes& axes, int64_t index) {
        int64_t headCount = max(axes.n * axes.g, 1);
        if (matrix.layout == LayoutMode::BSNGD) {
            index = index / headCount * headCount * axes.s + index % headCount;
        } else if (matrix.layout != LayoutMode::SBNGD) {
            index *= axes.s;
        }
        return index * axes.d * matrix.bits / 8;
    }

    // The matrix of an input for the product `index`. An input with fewer matrices is broadcast along an axis of size 1.
    int64_t SelectInput(int64_t index, int64_t count, int64_t inputCount, const Axes& axes, const Axes& other) const {
        if (left.layout == LayoutMode::NORMAL || inputCount == count || axes.g != other.g) {
            return index / (count / inputCount);
        }
        int64_t headCount = max(other.n * other.g, 1);
        return axes.n == other.n ? index % headCount : index / headCount * axes.g + index % max(axes.g, 1);
    }
};

}  // namespace _omni
