// A binding that no `setup.py` names, as in a repository that builds with CMake.
#include "launch.h"

static void Scatter(const at::Tensor &update, const at::Tensor &indices, at::Tensor &cache) {
    Launch("aclnnScatterBlockUpdate", cache, indices, update);
}

TORCH_LIBRARY_FRAGMENT(npu, library) { library.def("scatter(Tensor update, Tensor indices, Tensor(a!) cache) -> ()"); }
TORCH_LIBRARY_IMPL(npu, PrivateUse1, library) { library.impl("scatter", &Scatter); }
