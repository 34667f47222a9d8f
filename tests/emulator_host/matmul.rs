//! An operator that uses the Matmul library, from its host tiling to the verdict.

use crate::common::TestContext;

const MANIFEST: &str = r#"type = "Product"
socs = ["ascend910b"]
inputs = [{ name = "a", dtype = "float16", shape = "m k" }, { name = "b", dtype = "float16", shape = "k n" }]
outputs = [{ name = "c", dtype = "float32", shape = "m n" }]

[host]
tiling = ["op_host/tiling.cpp"]

[verify]
reference = "reference.cpp"
cases = [{ dims = { m = 1, k = 3, n = 5 } }, { dims = { m = 300, k = 70, n = 530 } }]
"#;

const TILING: &str = r#"#include "register/op_impl_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/tiling_api.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(ProductTiling)
TILING_DATA_FIELD_DEF_STRUCT(TCubeTiling, cube);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Product, ProductTiling)

static ge::graphStatus Tile(gert::TilingContext *context)
{
    using namespace matmul_tiling;
    const gert::Shape &a = context->GetInputShape(0)->GetStorageShape(), &b = context->GetInputShape(1)->GetStorageShape();
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    MultiCoreMatmulTiling search(platform);
    search.SetDim(4);
    search.SetAType(TPosition::GM, CubeFormat::ND, DataType::DT_FLOAT16);
    search.SetBType(TPosition::GM, CubeFormat::ND, DataType::DT_FLOAT16);
    search.SetCType(TPosition::GM, CubeFormat::ND, DataType::DT_FLOAT);
    search.SetShape(a.GetDim(0), b.GetDim(1), a.GetDim(1));
    search.SetOrgShape(a.GetDim(0), b.GetDim(1), a.GetDim(1));
    ProductTiling tiling;
    if (search.GetTiling(tiling.cube) != 0) return ge::GRAPH_FAILED;
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize();
    return context->SetBlockDim((tiling.cube.get_usedCoreNum() + 1) / 2);
}
IMPL_OP_OPTILING(Product).Tiling(Tile);
}  // namespace optiling
"#;

const KERNEL: &str = r#"#include "kernel_operator.h"
#include "lib/matmul_intf.h"
using namespace AscendC;

extern "C" __global__ __aicore__ void product(GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(data, tiling);
    const TCubeTiling &cube = data.cube;
    using Input = MatmulType<TPosition::GM, CubeFormat::ND, half>;
    matmul::Matmul<Input, Input, MatmulType<TPosition::GM, CubeFormat::ND, float>> object;
    TPipe pipe;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), object, &cube);
    if (GetBlockIdx() >= cube.usedCoreNum) return;
    int rowCount = Ceil(cube.M, cube.singleCoreM);
    int row = GetBlockIdx() % rowCount * cube.singleCoreM, column = GetBlockIdx() / rowCount * cube.singleCoreN;
    GlobalTensor<half> left, right;
    GlobalTensor<float> output;
    left.SetGlobalBuffer((__gm__ half *)a), right.SetGlobalBuffer((__gm__ half *)b), output.SetGlobalBuffer((__gm__ float *)c);
    object.SetTail(min(cube.singleCoreM, cube.M - row), min(cube.singleCoreN, cube.N - column));
    object.SetTensorA(left[row * cube.Ka]);
    object.SetTensorB(right[column]);
    object.IterateAll(output[row * cube.N + column]);
    object.End();
}
"#;

const REFERENCE: &str = r#"#include "omni_reference.h"

void reference(omni::Case &c)
{
    const omni::Tensor a = c.input("a"), b = c.input("b"), y = c.output("c");
    const int64_t k = b.dim(0), n = b.dim(1);
    for (int64_t index = 0; index < y.size(); ++index) {
        double sum = 0;
        for (int64_t depth = 0; depth < k; ++depth) sum += a[index / n * k + depth] * b[depth * n + index % n];
        y[index] = sum;
    }
}
"#;

#[test]
fn a_mixed_matmul_operator_is_tiled_built_and_verified() {
    let context = super::with_operators(TestContext::new());
    context.write("manifests/product.toml", MANIFEST);
    context.write("ops/product/op_host/tiling.cpp", TILING);
    context.write("ops/product/op_kernel/product.cpp", KERNEL);
    context.write("ops/product/reference.cpp", REFERENCE);
    context.run("build --op product").assert_success();
    context
        .write("ops/product/op_kernel/product.cpp", KERNEL.replace("left[row * cube.Ka]", "left[row * cube.Ka + 1]"));
    context
        .run("build --op product")
        .assert_failure()
        .assert_stderr_contains("`Matmul` reads global memory out of bounds");
}
