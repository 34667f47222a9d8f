#include "../common/slot_reference.h"

void inputs(omni::Case &c)
{
    const omni::Tensor x = c.input("x");
    if (c.has("state_indices")) {
        SupplySlots(c, c.input("state_indices"), c.input("state").dim(0));
    }
    for (int64_t sequence = 0; c.has("lengths") && sequence < x.dim(0); ++sequence) {
        c.input("lengths")[sequence] = sequence == 0 ? x.dim(1) : c.random(x.dim(1) + 1);
    }
}

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), weight = c.input("weight"), oldState = c.input("state");
    const omni::Tensor y = c.output("y"), state = c.output("state");
    const int64_t historyCount = state.dim(1);
    const bool appliesSilu = c.attr("silu");
    for (int64_t sequence = 0; sequence < x.dim(0); ++sequence) {
        const int64_t slot = c.has("state_indices") ? c.input("state_indices")[sequence] : sequence;
        const int64_t length = c.has("lengths") ? c.input("lengths")[sequence] : x.dim(1);
        const bool isReset = c.has("resets") && c.input("resets")[sequence] != 0;
        for (int64_t channel = 0; slot >= 0 && channel < x.dim(2); ++channel) {
            // The state's tokens have negative positions.
            const auto getToken = [&](int64_t token) {
                return token >= 0 ? x(sequence, token, channel)
                       : isReset  ? 0
                                  : oldState(slot, historyCount + token, channel);
            };
            const double bias = c.has("bias") ? c.input("bias")[channel] : 0;
            for (int64_t token = 0; token < length; ++token) {
                double sum = bias;
                for (int64_t tap = 0; tap <= historyCount; ++tap) {
                    sum += weight(tap, channel) * getToken(token - historyCount + tap);
                }
                y(sequence, token, channel) = appliesSilu ? sum / (1 + exp(-sum)) : sum;
            }
            for (int64_t row = 0; row < historyCount; ++row) {
                state(slot, row, channel) = getToken(length - historyCount + row);
            }
        }
    }
}
