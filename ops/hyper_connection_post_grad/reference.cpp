#include "omni_reference.h"

void reference(omni::Case &c)
{
    const omni::Tensor gradY = c.input("grad_y"), x = c.input("x"), layerOutput = c.input("layer_output");
    const omni::Tensor postWeights = c.input("post_weights"), residualWeights = c.input("residual_weights");
    const omni::Tensor gradX = c.output("grad_x"), gradLayerOutput = c.output("grad_layer_output");
    const omni::Tensor gradPost = c.output("grad_post_weights"), gradResidual = c.output("grad_residual_weights");
    const int64_t n = x.dim(-2), d = x.dim(-1);
    for (int64_t index = 0; index < gradY.size(); ++index) {
        const int64_t row = index / d, column = index % d, token = row / n;
        gradPost[row] += gradY[index] * layerOutput[token * d + column];
        gradLayerOutput[token * d + column] += gradY[index] * postWeights[row];
        for (int64_t j = 0; j < n; ++j) {
            gradResidual[row * n + j] += gradY[index] * x[(token * n + j) * d + column];
            gradX[(token * n + j) * d + column] += gradY[index] * residualWeights[row * n + j];
        }
    }
}
