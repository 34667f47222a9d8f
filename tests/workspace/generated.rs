//! The C++ that is generated from manifests, compiled and run.

use omni_core::opp::parse_ini;
use omni_emulator::job::described;
use omni_exec::{ActionGraph, Cache, ExecutionOptions, SilentProgress};
use omni_pack::plan::emulator::{plan_describe, plan_object};
use omni_pack::plan::{ActionPlanner, SourceCache};
use omni_pack::toolchain::HostTools;
use omni_pack::workspace::{CompileSettings, OpDefSource};

use super::signatures::create_full_signature_workspace;
use super::{MANIFEST_PATH, add_operator, create_workspace, load_workspace};

#[test]
fn generated_definition_matches_manifest() {
    let context = create_full_signature_workspace();
    context.replace_text("manifests/window_pool.toml", "\"NCHW\"", "\"*/ ??/ 布局\"");
    context.replace_text(
        "manifests/window_pool.toml",
        "dtypes.T",
        "config = { \"jitCompile.flag\" = \"static_false\" }\ndtypes.T",
    );
    context.replace_text("manifests/window_pool.toml", "value_depend = \"required\"", "virtual = true");
    let workspace = load_workspace(&context).unwrap();
    let cache = Cache::open(context.get_cache_directory()).unwrap();
    let omni_pack = omni_pack::toolchain::identity::ProgramTools::with_path(crate::common::BINARY_PATH.as_ref());
    let tools = HostTools { omni_pack, ..HostTools::discover(&cache).unwrap() };
    let sources = SourceCache::new(workspace.roots.clone());
    let mut planner = ActionPlanner { graph: ActionGraph::default(), sources: &sources, tools: &tools };

    let mut actions = Vec::new();
    for operator in &workspace.operators {
        let OpDefSource::Generated { def, .. } = &operator.variants[0].host.definition else { panic!("not generated") };
        let path = format!("{}_def.cpp", operator.name);
        context.write(&path, def);
        let objects = [(path.clone(), plan_object(&mut planner, &path, &CompileSettings::default()).unwrap())];
        actions.push(plan_describe(&mut planner, &operator.name, Some(&operator.op_type), objects.into()));
    }
    let run =
        omni_exec::execute_graph(&planner.graph, &cache, &ExecutionOptions::default(), &mut SilentProgress).unwrap();
    assert_eq!(run.iter_failures().map(|(id, _)| run.read_log(id).unwrap()).collect::<String>(), "");
    for (operator, id) in workspace.operators.iter().zip(actions) {
        for (soc, variant) in &operator.variants {
            let ini = run
                .read_output(
                    id,
                    &format!(
                        "{}/{}",
                        described::get_output_path(described::INI_DIRECTORY),
                        described::format_ini_name(soc)
                    ),
                )
                .unwrap();
            assert_eq!(parse_ini(&String::from_utf8(ini).unwrap()).unwrap(), std::slice::from_ref(&variant.info));
        }
    }
}

/// Verification compares the inferred shapes with those of each case.
#[test]
fn generated_inference_inverts_arithmetic_and_uses_selector_attribute() {
    let context = create_workspace();
    let manifest_prefix = context.read(MANIFEST_PATH).split("dtypes =").next().unwrap().to_owned();
    let manifest_suffix = r#"
inputs = [
  { name = "x", dtype = "float32", shape = { by = "layout", FLAT = "*rows h*k", PAIR = "(n + 1) *rows h*k" } },
  { name = "bias", dtype = "float32", shape = "k*h" },
]
outputs = [{ name = "y", dtype = "float32", shape = { by = "layout", FLAT = "*rows k*h", PAIR = "1+n *rows h*k" } }]
attrs = [{ name = "alpha", type = "float", default = 1 }, { name = "k", type = "int" }, { name = "layout", type = "str" }]

[verify]
reference = "reference.cpp"
cases = [
  { dims = { rows = [2, 3], h = 5 }, attrs = { k = 4, layout = "FLAT" } },
  { dims = { rows = [], n = 6, h = 7 }, attrs = { k = 3, layout = "PAIR" } },
]
"#;
    context.write(MANIFEST_PATH, manifest_prefix + manifest_suffix);
    assert_eq!(context.run("build --json").assert_success().parse_json()["packages"][0]["verification"]["passed"], 2);
}

#[test]
fn ambiguous_output_dtype_is_not_inferred() {
    let context = create_workspace();
    let generate_inference = |outputs: &str| {
        let manifest_prefix =
            "type = 'Convert'\nsocs = ['910b']\ninputs = [{ name = 'x', dtype = 'half', shape = 'n' }]";
        add_operator(
            &context,
            "convert",
            &format!("{manifest_prefix}\noutputs = [{{ name = 'y', dtype = {outputs}, shape = 'n' }}]"),
        );
        match &load_workspace(&context).unwrap().operators[0].variants[0].host.definition {
            OpDefSource::Generated { infershape: Some(text), .. } => text.clone(),
            definition => panic!("{definition:?}"),
        }
    };
    assert!(generate_inference("['int8']").contains("SetOutputDataType(0, ge::DT_INT8)"));
    let ambiguous_source = generate_inference("['int8', 'float32']");
    assert!(ambiguous_source.contains("IMPL_OP_INFERSHAPE(Convert).InferShape(InferShape);"), "{ambiguous_source}");
}
