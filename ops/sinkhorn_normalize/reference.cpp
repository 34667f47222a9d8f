#include "omni_reference.h"

static void normalizeVector(double *values, int64_t count, int64_t stride, double epsilon)
{
    double sum = epsilon;
    for (int64_t i = 0; i < count; ++i) {
        sum += values[i * stride];
    }
    for (int64_t i = 0; i < count; ++i) {
        values[i * stride] /= sum;
    }
}

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), y = c.output("y");
    const int64_t n = x.dim(-2), m = x.dim(-1);
    for (int64_t row = 0; row < x.size(); row += m) {
        double maxValue = -INFINITY;
        for (int64_t i = row; i < row + m; ++i) {
            maxValue = fmax(maxValue, x[i]);
        }
        for (int64_t i = row; i < row + m; ++i) {
            y[i] = exp(x[i] - maxValue);
        }
    }
    for (int64_t matrix = 0; matrix < x.size(); matrix += n * m) {
        for (int64_t iteration = 0; iteration < c.attr("iterations"); ++iteration) {
            for (int64_t row = 0; row < n; ++row) {
                normalizeVector(&y[matrix + row * m], m, 1, c.attr("epsilon"));
            }
            for (int64_t column = 0; column < m; ++column) {
                normalizeVector(&y[matrix + column], n, m, c.attr("epsilon"));
            }
        }
    }
}
