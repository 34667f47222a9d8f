#include "../common/hyper_connection_reference.h"

static double ComputeLogitGradient(const omni::Case &c, const TokenLogits &logits, int64_t index)
{
    const int64_t n = logits.n, d = logits.d, token = logits.token;
    if (index >= 2 * n) {
        return c.input("grad_residual_logits")[token * n * n + index - 2 * n];
    }
    const omni::Tensor x = c.input("x"), gradLayerInput = c.input("grad_layer_input");
    double gradSigmoid = index < n ? 0 : 2 * c.input("grad_post_weights")[token * n + index - n];
    for (int64_t column = 0; index < n && column < d; ++column) {
        gradSigmoid += gradLayerInput[token * d + column] * x[(token * n + index) * d + column];
    }
    return gradSigmoid * logits.GetSigmoid(index) / (1 + exp(logits.GetLogit(index)));
}

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), gradLayerInput = c.input("grad_layer_input"), gradX = c.output("grad_x");
    const omni::Tensor gradProjection = c.output("grad_projection");
    const omni::Tensor gradScale = c.output("grad_scale"), gradBias = c.output("grad_bias");
    const int64_t n = x.dim(-2), d = x.dim(-1);
    for (int64_t token = 0; token < x.size() / (n * d); ++token) {
        const TokenLogits logits(c, token);
        double gradRstd = 0;
        for (int64_t index = 0; index < gradBias.size(); ++index) {
            const double gradLogit = ComputeLogitGradient(c, logits, index);
            const double scale = logits.scale[logits.GetScaleIndex(index)];
            gradBias[index] += gradLogit;
            gradScale[logits.GetScaleIndex(index)] += gradLogit * logits.GetNormalized(index);
            gradProjection[token * gradBias.size() + index] = gradLogit * scale * logits.rstd;
            gradRstd += gradLogit * scale * logits.projection[token * gradBias.size() + index];
        }
        const double normFactor = -gradRstd * pow(logits.rstd, 3) / (n * d);
        for (int64_t i = 0; i < n; ++i) {
            const double weight = logits.GetSigmoid(i);
            for (int64_t column = 0, index = (token * n + i) * d; column < d; ++column, ++index) {
                gradX[index] = weight * gradLayerInput[token * d + column] + normFactor * x[index];
            }
        }
    }
}
