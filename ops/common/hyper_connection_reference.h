// The coefficients of the hyper-connections' pre step, for its reference and that of its gradient.
#ifndef OMNI_HYPER_CONNECTION_REFERENCE_H
#define OMNI_HYPER_CONNECTION_REFERENCE_H

#include "omni_reference.h"

// An index of a logit counts the elements of the token's [n + 2, n] matrix.
struct TokenLogits {
    const omni::Tensor projection, scale, bias;
    const int64_t n, d, token;
    double rstd;

    TokenLogits(const omni::Case &c, int64_t tokenIndex)
        : projection(c.input("projection")),
          scale(c.input("scale")),
          bias(c.input("bias")),
          n(c.input("x").dim(-2)),
          d(c.input("x").dim(-1)),
          token(tokenIndex)
    {
        const double *x = &c.input("x")[token * n * d];
        double sumOfSquares = 0;
        for (int64_t i = 0; i < n * d; ++i) {
            sumOfSquares += x[i] * x[i];
        }
        rstd = 1 / sqrt(sumOfSquares / (n * d) + c.attr("epsilon"));
    }

    int64_t GetScaleIndex(int64_t index) const { return index < 2 * n ? index / n : 2; }
    double GetNormalized(int64_t index) const { return projection[token * bias.size() + index] * rstd; }
    double GetLogit(int64_t index) const { return scale[GetScaleIndex(index)] * GetNormalized(index) + bias[index]; }
    double GetSigmoid(int64_t index) const { return 1 / (1 + exp(-GetLogit(index))); }
};

#endif
