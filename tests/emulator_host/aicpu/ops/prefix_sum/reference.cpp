#include "omni_reference.h"

void reference(omni::Case &c) {
    const omni::Tensor x = c.input("x"), y = c.output("y");
    for (int64_t index = 0; index < x.size(); index++) y[index] = x[index] + (index ? y[index - 1] : 0);
}
