#include "omni_reference.h"

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), layerOutput = c.input("layer_output"), y = c.output("y");
    const omni::Tensor postWeights = c.input("post_weights"), residualWeights = c.input("residual_weights");
    const int64_t n = x.dim(-2), d = x.dim(-1);
    for (int64_t index = 0; index < y.size(); ++index) {
        const int64_t row = index / d, column = index % d, token = row / n;
        y[index] = postWeights[row] * layerOutput[token * d + column];
        for (int64_t j = 0; j < n; ++j) {
            y[index] += residualWeights[row * n + j] * x[(token * n + j) * d + column];
        }
    }
}
