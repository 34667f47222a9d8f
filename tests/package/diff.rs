//! `diff`.

use omni_core::opp::{AttrValue, ParamType, layout};

use super::fixture::{self, PackageBuilder, create_foreign_tree, quote_path};
use crate::common::TestContext;

fn create_base_build() -> PackageBuilder {
    PackageBuilder::new("acme", "1.0.0", &["Add", "Mul"])
}

/// Each change but those to files, as `breaking subject: detail`.
fn list_changes(context: &TestContext, old: &str, new: &str) -> Vec<String> {
    let diff = context.run(&format!("diff {old} {new} --json")).assert_success().parse_json();
    let reported_changes = diff["changes"].as_array().unwrap().iter().filter(|change| change["area"] != "files");
    let format_change = |change: &serde_json::Value| {
        let verdict = if change["breaking"] == true { "breaking" } else { "compatible" };
        format!("{verdict} {}: {}", change["subject"].as_str().unwrap(), change["detail"].as_str().unwrap())
    };
    let lines: Vec<String> = reported_changes.map(format_change).collect();
    context
        .run(&format!("diff {old} {new} --fail-on-breaking"))
        .assert_exit_code(lines.iter().any(|line| line.starts_with("breaking")).into());
    lines
}

fn diff_after_edit(edit: impl FnOnce(&mut PackageBuilder)) -> Vec<String> {
    let context = TestContext::new();
    let new = create_base_build().with_edit(edit).with_edit(|build| build.identity_mut().version.major = 2);
    list_changes(
        &context,
        &quote_path(create_base_build().build_package(&context)),
        &quote_path(new.build_package(&context)),
    )
}

#[test]
fn diff_ignores_version_number() {
    let context = TestContext::new();
    let (old, new) = (
        create_base_build().build_package(&context),
        create_base_build().with_edit(|build| build.identity_mut().version.major = 2).build_package(&context),
    );
    context
        .run(&format!("diff {} {}", quote_path(old), quote_path(new)))
        .assert_success()
        .assert_stdout_contains("acme 1.0.0 -> acme 2.0.0: no changes");
}

#[test]
fn diff_reports_operator_symbol_and_kernel_changes() {
    let removal_changes = diff_after_edit(|build| drop(build.spec.operators.pop()));
    assert_eq!(
        removal_changes[..2],
        ["breaking Mul: is removed from ascend910b", "breaking libcust_opapi.so: drops the symbol aclnnMul"]
    );
    let addition_changes =
        diff_after_edit(|build| *build = PackageBuilder::new("acme", "1.0.0", &["Add", "Mul", "Div"]));
    assert_eq!(
        addition_changes[..2],
        ["compatible Div: is added for ascend910b", "compatible libcust_opapi.so: adds the symbol aclnnDiv"]
    );
    assert_eq!(
        diff_after_edit(|build| build.trailing_bytes.push(0))[0],
        "compatible Add: 2 kernels changed for ascend910b"
    );
    assert_eq!(diff_after_edit(|build| build.tiling_keys.push(7))[0], "compatible Add: adds the tiling keys 7");
    assert_eq!(diff_after_edit(|build| build.tiling_data_bytes = 24)[0], "breaking Add: tiling data: 16 -> 24 bytes");
}

#[test]
fn diff_reports_signature_and_default_changes() {
    let dtypes = |dtypes| {
        diff_after_edit(|build| build.spec.operators[0].info = fixture::create_operator_info("Add", dtypes)).remove(0)
    };
    assert_eq!(dtypes(&["float16"]), "breaking Add: drops the combination (float32, float32)");
    assert_eq!(dtypes(&["int8", "float32", "float16"]), "compatible Add: adds the combination (int8, int8)");
    let diff_default = |value| diff_after_edit(|build| build.spec.operators[0].info.attrs[0].default = value).remove(0);
    assert_eq!(diff_default(Some(AttrValue::Float(0.5))), "breaking Add: default of `alpha`: 1 -> 0.5");
    assert_eq!(diff_default(None), "breaking Add: paramType of `alpha`: optional -> required");
    let bias_changes = diff_after_edit(|build| {
        let inputs = &mut build.spec.operators[0].info.inputs;
        inputs.push(omni_core::opp::TensorInfo {
            name: "bias".into(),
            param_type: ParamType::Optional,
            ..inputs[0].clone()
        });
    });
    assert_eq!(bias_changes[0], "breaking Add: inputs: (x) -> (x, bias)");
}

#[test]
fn diff_reports_platform_changes() {
    let diff_compiler =
        |version: &str| diff_after_edit(|build| build.identity_mut().compiler_version = Some(version.into()));
    assert_eq!(diff_compiler("7.7.0.2"), ["compatible package: compiler version: 7.7.0.1.238 -> 7.7.0.2"]);
    assert_eq!(diff_compiler("8.5.0"), ["breaking package: compiler version: 7.7.0.1.238 -> 8.5.0"]);
    assert_eq!(diff_after_edit(|build| build.glibc = "2.34"), ["breaking package: glibc floor: 2.17 -> 2.34"]);
    assert_eq!(diff_after_edit(|build| build.glibc = "2.4"), ["compatible package: glibc floor: 2.17 -> 2.4"]);
}

#[test]
fn a_field_that_grows_into_padding_is_breaking_in_a_built_package() {
    let context = TestContext::new();
    for (directory, kind) in [("old", "uint16_t"), ("new", "uint32_t")] {
        create_base_build()
            .with_edit(|build| build.spec.operators[0].tiling_sources = vec!["tiling.h".into()])
            .write_inputs(&context, directory);
        let fields = format!(
            "TILING_DATA_FIELD_DEF_ARR(uint64_t, 2, shape);
             TILING_DATA_FIELD_DEF({kind}, rows); // TILING_DATA_FIELD_DEF(int, old);\n"
        );
        context.write(
            format!("{directory}/tiling.h"),
            format!("BEGIN_TILING_DATA_DEF(AddTilingData)\n{fields}END_TILING_DATA_DEF;"),
        );
        fixture::run_pack_step(&context, directory).assert_success();
    }
    let expected = "breaking Add: `AddTilingData`: field 2: `uint16_t rows` -> `uint32_t rows`";
    assert_eq!(list_changes(&context, "old/out.run", "new/out.run"), [expected]);
}

#[test]
fn diff_compares_packaged_headers() {
    let context = TestContext::new();
    ["old", "new"].into_iter().for_each(|directory| create_foreign_tree(&context, &create_base_build(), directory));
    let diff_file_edit = |path: &str, text: &str, old: &str, new: &str| {
        context.write(format!("old/{path}"), text);
        context.write(format!("new/{path}"), text.replace(old, new));
        let change_lines = list_changes(&context, "old", "new");
        context.write(format!("new/{path}"), text);
        change_lines.join("\n").replace("breaking package: vendor: old -> new", "").trim().to_owned()
    };
    let source = "op_impl/ai_core/tbe/acme_impl/ascendc/add/data.h";
    let text = "struct Split { uint16_t rows = 0; int8_t a; int8_t b; int Half() const { return rows / 2; } };
                struct Unrelated { int16_t c; };\nclass AddTilingData { public: static constexpr int N = 1; Split split; };";
    assert_eq!(
        diff_file_edit(source, text, "uint16_t", "uint32_t"),
        "breaking ascendc/add: `Split`: field 1: `uint16_t rows` -> `uint32_t rows`"
    );
    assert!(diff_file_edit(source, text, "int8_t a; int8_t b;", "int8_t b; int8_t a;").starts_with("breaking"));
    assert!(diff_file_edit(source, text, "rows", "lines").starts_with("compatible"));
    assert_eq!(
        diff_file_edit(source, text, "int16_t c", "int32_t c") + &diff_file_edit(source, text, "/ 2", ">> 1"),
        ""
    );
    let (header, text) = (
        format!("{}/aclnn_add.h", layout::OP_API_HEADERS),
        "aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor *x,\n  float alpha);",
    );
    assert_eq!(
        diff_file_edit(&header, text, "float", "double"),
        "breaking aclnnAddGetWorkspaceSize: parameter 2: `float` -> `double`"
    );
    assert_eq!(diff_file_edit(&header, text, "const aclTensor *x", "aclTensor* self"), "");
}
