// The tiling data of the attention operators and of the indexer.
#ifndef OMNI_ATTENTION_TILING_DATA_H
#define OMNI_ATTENTION_TILING_DATA_H

#include <stdint.h>

// A vector core keeps the output of half of a task's rows in this many floats.
constexpr uint32_t ATTENTION_ACCUMULATOR_LENGTH = 16384;
// The most keys in one step of a forward pass, and of the backward pass.
constexpr uint32_t FORWARD_STEP_KEYS = 512;
constexpr uint32_t BACKWARD_STEP_KEYS = 128;
constexpr uint32_t MAX_TOP_K = 2048;

struct AttentionTilingData {
    // The size of one slot of the workspace. Each cube core has two.
    uint64_t slotBytes;
    uint32_t sequenceCount;
    // The most tokens that a sequence may have.
    uint32_t queryCapacity;
    uint32_t keyCapacity;
    uint32_t headCount;
    uint32_t kvHeadCount;
    // The elements in a head. `ropeWidth` is 0 without the rope inputs.
    uint32_t width;
    uint32_t ropeWidth;
    uint32_t valueWidth;
    uint32_t sinkCount;
    // The first two dimensions of `key`.
    uint32_t pageCount;
    uint32_t pageLength;
    // The last dimensions of `block_table` and `key_indices`, and the parts of `work_split`; 0 for an absent tensor.
    uint32_t blockTableWidth;
    uint32_t indexCount;
    uint32_t partCount;
    // The most query rows of a task, and the most keys of a step, which is a multiple of 64.
    uint32_t taskRowCount;
    uint32_t stepKeyCount;
    uint32_t topK;
    float scale;
    uint8_t isCausal;
    uint8_t hasQueryLengths;
    uint8_t hasKeyLengths;
};

#endif
