//! Manifests against the ini files from which CANN's own tools made the golden data.

use omni_core::opp::parse_ini;

use super::{add_operator, create_workspace, load_workspace};
use crate::common::{TestContext, get_repository_path};

const WINDOW_POOL_MANIFEST: &str = r#"type = "WindowPool"
socs = ["ascend910b"]
dtypes.T = ["float16", "float32"]
inputs = [{ name = "x", dtype = "T" }, { name = "out_size", dtype = "int32", value_depend = "required" }]
outputs = [{ name = "y", dtype = "T", init_value = 0 }]
attrs = [
  { name = "ksize", type = "list_int" },
  { name = "mode", type = "str" },
  { name = "alpha", type = "float" },
  { name = "count", type = "int" },
  { name = "strides", type = "listInt", default = [1, 1] },
  { name = "scales", type = "list_float", default = [0.5, 2] },
  { name = "mask", type = "list_bool", default = [] },
  { name = "pads", type = "list_list_int", default = [[]] },
  { name = "layout", type = "string", default = "NCHW" },
  { name = "ceil_mode", type = "bool", default = true },
  { name = "axis", type = "int", default = -1 },
  { name = "beta", type = "float", default = 1 },
]
"#;

const GROUPED_BIAS_MATMUL_MANIFEST: &str = r#"type = "GroupedBiasMatmul"
socs = ["ascend910b"]
dtypes.T = ["float16", "float16", "bfloat16", "int8"]
inputs = [
  { name = "x", dtype = "T", dynamic = true },
  { name = "weight", dtype = "T", dynamic = true },
  { name = "bias", dtype = ["float16", "float32", "float32", "int32"], optional = true },
  { name = "group_list", dtype = "int64", optional = true, value_depend = "optional" },
]
outputs = [
  { name = "y", dtype = ["float16", "float16", "bfloat16", "int32"], dynamic = true },
  { name = "amax", dtype = "float32", optional = true },
]
attrs = [{ name = "split_item", type = "int", default = 0 }]
"#;

const GATHER_ROWS_MANIFEST: &str = r#"type = "GatherRows"
socs = ["ascend910b"]
dtypes = { T = ["float16", "bfloat16", "float32", "int32"], B = ["float16", "float16", "float32", "float32"] }
inputs = [{ name = "x", dtype = "T", for_bin_dtype = "B" }, { name = "idx", dtype = "int32" }]
outputs = [{ name = "y", dtype = "T", for_bin_dtype = "B" }]
"#;

const ROPE_MANIFEST: &str = r#"type = "RopeKVCache3DV2"
socs = ["ascend910b", "ascend310p"]
dtypes.T = ["float16", "bfloat16"]
inputs = [{ name = "q", dtype = "T" }, { name = "kvCache", dtype = "T" }, { name = "pos", dtype = "int64" }]
outputs = [{ name = "q_out", dtype = "T" }, { name = "kvCache" }]
attrs = [{ name = "interleave", type = "bool", default = true }]

[soc.ascend310p]
dtypes.T = ["float16"]
kernel.entry = "op_kernel/rope_kv_cache_310p.cpp"
"#;

/// A workspace with every feature of a signature.
pub fn create_full_signature_workspace() -> TestContext {
    let context = create_workspace();
    for (name, manifest) in [
        ("window_pool", WINDOW_POOL_MANIFEST),
        ("grouped_bias_matmul", GROUPED_BIAS_MATMUL_MANIFEST),
        ("gather_rows", GATHER_ROWS_MANIFEST),
        ("rope_kv_cache3_dv2", ROPE_MANIFEST),
    ] {
        add_operator(&context, name, manifest);
    }
    context.write("ops/rope_kv_cache3_dv2/op_kernel/rope_kv_cache_310p.cpp", "");
    context
}

fn read_golden_ini(name: &str, soc: &str) -> String {
    std::fs::read_to_string(get_repository_path(&format!("tests/opp/golden/{name}/{soc}/aic-{soc}-ops-info.ini")))
        .unwrap()
}

#[test]
fn manifests_match_golden_signatures() {
    let workspace = load_workspace(&create_full_signature_workspace()).unwrap();
    let mut compared_count = 0;
    for operator in workspace.operators.iter().filter(|operator| operator.name != "scaled_add") {
        for (soc, variant) in &operator.variants {
            let golden_info = parse_ini(&read_golden_ini(&operator.name, soc)).unwrap().remove(0);
            let mut info = variant.info.clone();
            info.inputs.iter_mut().chain(&mut info.outputs).for_each(|tensor| tensor.unknown_shape_formats.clear());
            assert_eq!(
                (&info.inputs, &info.outputs, &info.attrs),
                (&golden_info.inputs, &golden_info.outputs, &golden_info.attrs)
            );
            assert_eq!(
                (info.get_op_file(), info.get_op_interface()),
                (golden_info.get_op_file(), golden_info.get_op_interface())
            );
            compared_count += 1;
        }
    }
    assert_eq!(compared_count, 5);
}

#[test]
fn bundled_operator_matches_golden_ini() {
    let context = TestContext::new();
    context.copy_bundled_operators(&["gamma_add_rms_norm"]);
    let workspace = load_workspace(&context).unwrap();
    for soc in ["ascend910b", "ascend910_93"] {
        assert_eq!(workspace.operators[0].variants[soc].info.to_ini(), read_golden_ini("gamma_add_rms_norm", soc));
    }
}
