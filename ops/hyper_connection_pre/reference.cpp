#include "../common/hyper_connection_reference.h"

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), layerInput = c.output("layer_input");
    const omni::Tensor postWeights = c.output("post_weights"), residualLogits = c.output("residual_logits");
    const int64_t n = x.dim(-2), d = x.dim(-1);
    for (int64_t token = 0; token < x.size() / (n * d); ++token) {
        const TokenLogits logits(c, token);
        for (int64_t i = 0; i < n; ++i) {
            const double weight = logits.GetSigmoid(i);
            for (int64_t column = 0; column < d; ++column) {
                layerInput[token * d + column] += weight * x[(token * n + i) * d + column];
            }
            postWeights[token * n + i] = 2 * logits.GetSigmoid(n + i);
        }
        for (int64_t i = 0; i < n * n; ++i) {
            residualLogits[token * n * n + i] = logits.GetLogit(2 * n + i);
        }
    }
}
