// A binding that `setup.py` builds. Its arguments are not in the order of the operator's definition.
#include <Python.h>

#include "launch.h"

TORCH_LIBRARY(acme, library) {
    library.def("scaled_add", [](const at::Tensor &bias, const at::Tensor &x) {
        const at::Tensor y = at::empty(x.sizes(), x.options());
        Launch("aclnnScaledAdd", x, bias, 3.0, y);
        return y;
    });
}

PyMODINIT_FUNC PyInit__C() {
    static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_C"};
    return PyModule_Create(&definition);
}
