// The inputs of FlashAttentionGrad, and the input to which each output belongs.
#ifndef FLASH_ATTENTION_GRAD_TENSORS_H
#define FLASH_ATTENTION_GRAD_TENSORS_H

#include <stddef.h>

namespace flash_attention_grad {
enum Input : size_t {
    GRAD_ATTENTION,
    QUERY,
    KEY,
    VALUE,
    ATTENTION,
    LSE,
    QUERY_LENGTHS,
    KEY_LENGTHS,
    BLOCK_TABLE,
    QUERY_ROPE,
    KEY_ROPE,
    SINK_KEY,
    SINK_VALUE,
    SINK_KEY_ROPE
};

struct Gradient {
    Input input;
    const char *name;
};

// By output index.
constexpr size_t OUTPUT_COUNT = 8;
constexpr Gradient GRADIENTS[OUTPUT_COUNT] = {{QUERY, "grad_query"},           {KEY, "grad_key"},
                                              {VALUE, "grad_value"},           {QUERY_ROPE, "grad_query_rope"},
                                              {KEY_ROPE, "grad_key_rope"},     {SINK_KEY, "grad_sink_key"},
                                              {SINK_VALUE, "grad_sink_value"}, {SINK_KEY_ROPE, "grad_sink_key_rope"}};
} // namespace flash_attention_grad

#endif
