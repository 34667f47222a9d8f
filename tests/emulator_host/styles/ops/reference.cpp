#include "omni_reference.h"

void reference(omni::Case &c)
{
    const omni::Tensor x = c.input("x"), y = c.output("y");
    const double negate = c.attr("negate");
    for (int64_t i = 0; i < x.size(); ++i) y[i] = negate ? -x[i] : x[i];
}
