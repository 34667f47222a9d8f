#include "omni_reference.h"

namespace {
// Applies the normalizations from the one with the number `step`, and then turns `gradient` into that of `x`.
// Each iteration has two steps: its rows, and its columns.
void BackPropagate(const omni::Case &c, const double *x, double *gradient, int64_t step)
{
    if (step == 2 * c.attr("iterations")) {
        return;
    }
    const int64_t n = c.input("x").dim(-2), m = c.input("x").dim(-1), lineCount = step % 2 == 0 ? n : m;
    const auto forEachIndex = [&](int64_t line, auto visit) {
        for (int64_t i = 0; i < n * m / lineCount; ++i) {
            visit(step % 2 == 0 ? line * m + i : i * m + line);
        }
    };
    double *y = new double[n * m + lineCount], *divisors = y + n *m;
    for (int64_t line = 0; line < lineCount; ++line) {
        divisors[line] = c.attr("epsilon");
        forEachIndex(line, [&](int64_t i) { divisors[line] += x[i]; });
        forEachIndex(line, [&](int64_t i) { y[i] = x[i] / divisors[line]; });
    }
    BackPropagate(c, y, gradient, step + 1);
    for (int64_t line = 0; line < lineCount; ++line) {
        double sum = 0;
        forEachIndex(line, [&](int64_t i) { sum += gradient[i] * y[i]; });
        forEachIndex(line, [&](int64_t i) { gradient[i] = (gradient[i] - sum) / divisors[line]; });
    }
    delete[] y;
}

double FindMaximum(const double *values, int64_t count)
{
    double maxValue = -INFINITY;
    for (int64_t i = 0; i < count; ++i) {
        maxValue = fmax(maxValue, values[i]);
    }
    return maxValue;
}
} // namespace

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), gradY = c.input("grad_y"), gradX = c.output("grad_x");
    const int64_t n = x.dim(-2), m = x.dim(-1);
    double *exponentials = new double[x.size()];
    for (int64_t i = 0; i < x.size(); ++i) {
        exponentials[i] = exp(x[i] - FindMaximum(&x[i - i % m], m));
        gradX[i] = gradY[i];
    }
    for (int64_t matrix = 0; matrix < x.size(); matrix += n * m) {
        BackPropagate(c, &exponentials[matrix], &gradX[matrix], 0);
    }
    for (int64_t row = 0; row < x.size(); row += m) {
        const double maxValue = FindMaximum(&x[row], m);
        double sum = 0, maximumCount = 0;
        for (int64_t i = row; i < row + m; ++i) {
            gradX[i] *= exponentials[i];
            sum += gradX[i];
            maximumCount += x[i] == maxValue;
        }
        for (int64_t i = row; i < row + m; ++i) {
            gradX[i] -= x[i] == maxValue ? sum / maximumCount : 0;
        }
    }
    delete[] exponentials;
}
