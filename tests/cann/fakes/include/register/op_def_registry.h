// A small OpDef that writes the lines of the ops-info ini. It uses no C++ library, so that tests compile quickly.
#pragma once

#include <stdio.h>
#include <string.h>

#include <initializer_list>

namespace ge {
using Name = const char *;
constexpr Name DT_FLOAT = "float32", DT_FLOAT16 = "float16", DT_BF16 = "bfloat16", DT_INT8 = "int8", DT_INT16 = "int16",
               DT_INT32 = "int32", DT_INT64 = "int64", DT_UINT8 = "uint8", DT_UINT16 = "uint16", DT_UINT32 = "uint32",
               DT_UINT64 = "uint64", DT_BOOL = "bool", FORMAT_ND = "ND";
}  // namespace ge

namespace ops {
constexpr ge::Name REQUIRED = "required", OPTIONAL = "optional", DYNAMIC = "dynamic";
using Names = std::initializer_list<ge::Name>;

// The members are in libregister.so, as the real ones are.
struct IniLines {
    IniLines &SetKey(const char *key, Names values);
    char group[64] = "", text[8192] = "";
};

struct OpParamDef : IniLines {
    OpParamDef &ParamType(ge::Name type) { return SetKey("paramType", {type}), *this; }
    OpParamDef &DataType(Names types) { return SetKey("dtype", types), *this; }
    OpParamDef &Format(Names formats) { return SetKey("format", formats), *this; }
    OpParamDef &UnknownShapeFormat(Names formats) { return SetKey("unknownshape_format", formats), *this; }
    OpParamDef &AutoContiguous() { return *this; }
};

struct OpAICoreConfig : IniLines {
    OpAICoreConfig &ExtendCfgInfo(const char *key, const char *value) { return SetKey(key, {value}), *this; }
#define FAKE_FLAG_SETTER(Method, key) \
    OpAICoreConfig &Method(bool is_enabled) { return ExtendCfgInfo(key ".flag", is_enabled ? "true" : "false"); }
    FAKE_FLAG_SETTER(DynamicCompileStaticFlag, "dynamicCompileStatic")
    FAKE_FLAG_SETTER(DynamicFormatFlag, "dynamicFormat")
    FAKE_FLAG_SETTER(DynamicRankSupportFlag, "dynamicRankSupport")
    FAKE_FLAG_SETTER(DynamicShapeSupportFlag, "dynamicShapeSupport")
    FAKE_FLAG_SETTER(NeedCheckSupportFlag, "needCheckSupport")
    FAKE_FLAG_SETTER(PrecisionReduceFlag, "precision_reduce")
};

struct OpAICoreDef {
    OpAICoreDef &SetTiling(int (*function)()) { return tiling = function, *this; }
    OpAICoreDef &AddConfig(const char *soc, const OpAICoreConfig &config = {});
    int (*tiling)() = nullptr;
    const char *socs[8] = {};
    OpAICoreConfig configs[8];
    int count = 0;
};

struct OpDef {
    explicit OpDef(const char *name) : type(name) {}
    OpParamDef &Input(const char *name) { return AddTensor("input", input_count++, name); }
    OpParamDef &Output(const char *name) { return AddTensor("output", output_count++, name); }
    OpAICoreDef &AICore() { return core; }
    OpParamDef &AddTensor(const char *direction, int index, const char *name);
    const char *type;
    OpParamDef tensors[8];
    int input_count = 0, output_count = 0;
    OpAICoreDef core;
};

int RegisterDefinition(OpDef (*create_definition)());
int RegisterFunctions(const char *description, const OpDef &definition);
}  // namespace ops

// As in CANN, it registers a different thing in each library. Loading a library prints the strings.
#if defined(OP_PROTO_LIB)
#define OP_ADD(Op) static int added_##Op = ops::RegisterFunctions("inference of " #Op, Op(#Op))
#elif defined(OP_TILING_LIB)
#define OP_ADD(Op) static int added_##Op = ops::RegisterFunctions("tiling of " #Op, Op(#Op))
#else
#define OP_ADD(Op) static int added_##Op = ops::RegisterDefinition([]() -> ops::OpDef { return Op(#Op); })
#endif
