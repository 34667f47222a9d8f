// Written by hand, because a generated definition names no communicator.
#include "register/op_def_registry.h"

namespace ops {
class BatchedAllGather : public OpDef {
public:
    explicit BatchedAllGather(const char *name) : OpDef(name)
    {
        DeclareTypes(Input("x").ParamType(DYNAMIC).AutoContiguous());
        DeclareTypes(Output("y").ParamType(REQUIRED));
        Attr("group").AttrType(REQUIRED).String();
        Attr("rank_size").AttrType(REQUIRED).Int();
        Attr("total").AttrType(REQUIRED).Int();
        AICore().AddConfig("ascend910b");
        AICore().AddConfig("ascend910_93");
        MC2().HcclGroup("group");
    }

private:
    static void DeclareTypes(OpParamDef &tensor)
    {
        tensor.DataType({ge::DT_FLOAT16, ge::DT_BF16, ge::DT_FLOAT})
            .DataTypeForBinQuery({ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_FLOAT16})
            .Format({ge::FORMAT_ND, ge::FORMAT_ND, ge::FORMAT_ND})
            .UnknownShapeFormat({ge::FORMAT_ND, ge::FORMAT_ND, ge::FORMAT_ND});
    }
};

OP_ADD(BatchedAllGather);
} // namespace ops
