#include "register/op_def_registry.h"

namespace ops {
struct Halve : OpDef {
    explicit Halve(const char *name) : OpDef(name) {
        Input("x").DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        Output("y").DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        AICore().AddConfig("ascend910b");
    }
};
OP_ADD(Halve);
}  // namespace ops
