#include "omni_reference.h"

void reference(omni::Case &c)
{
    const omni::Tensor x1 = c.input("x1"), x2 = c.input("x2"), gamma = c.input("gamma");
    const omni::Tensor y = c.output("y"), rstd = c.output("rstd"), x = c.output("x");
    const double epsilon = c.attr("epsilon");
    const double offset = c.attr("addGammaOffset") ? 1 : 0;
    const int64_t d = gamma.size();

    for (int64_t row = 0; row < rstd.size(); ++row) {
        double sumOfSquares = 0;
        for (int64_t i = row * d; i < (row + 1) * d; ++i) {
            x[i] = x1[i] + x2[i];
            sumOfSquares += x[i] * x[i];
        }
        rstd[row] = 1 / sqrt(sumOfSquares / d + epsilon);
        for (int64_t column = 0; column < d; ++column) {
            y[row * d + column] = x[row * d + column] * rstd[row] * (gamma[column] + offset);
        }
    }
}
