// The operator's expected result, in double precision. Tensors are flat, in row-major order.
#include "omni_reference.h"

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), bias = c.input("bias"), y = c.output("y");
    const double alpha = c.attr("alpha");
    for (int64_t i = 0; i < x.size(); ++i) {
        y[i] = x[i] + alpha * bias[i % bias.size()];
    }
}
