//! The bundled operators pass their own cases, in the packages of their groups.

use crate::common::{TestContext, get_repository_path};

fn create_bundled_workspace() -> TestContext {
    let manifests = std::fs::read_dir(get_repository_path("manifests")).unwrap().map(|entry| entry.unwrap().path());
    let names: Vec<String> = manifests.map(|path| path.file_stem().unwrap().to_str().unwrap().into()).collect();
    let context = TestContext::new();
    context.copy_bundled_operators(&Vec::from_iter(names.iter().map(String::as_str)));
    context
}

#[test]
fn every_binary_of_each_group_package_is_verified() {
    let context = create_bundled_workspace();
    let build_report = context
        .run("build --group inference,training --json")
        .assert_success()
        .assert_output_excludes("warning")
        .parse_json();
    let mut verified_operators = std::collections::BTreeSet::new();
    for package in build_report["packages"].as_array().unwrap() {
        let path = format!("{}.verification.json", package["path"].as_str().unwrap());
        for operator in omni_package::verification::VerificationRecord::read(path.as_ref()).unwrap().operators {
            assert!(
                operator
                    .binaries
                    .iter()
                    .all(|binary| binary.backend == omni_package::verification::VerificationBackend::Emulator)
            );
            verified_operators.insert(operator.name);
        }
    }
    // An AI CPU operator needs a later CANN than this workspace's.
    let manifests = std::fs::read_dir(context.resolve_path("manifests")).unwrap();
    let texts = manifests.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap());
    assert_eq!(verified_operators.len(), texts.filter(|text| !text.contains("engine = \"aicpu\"")).count());
}

#[test]
fn cases_with_rope_inputs_require_cann_8_1() {
    let context = create_bundled_workspace();
    let count_passed_cases = |cann: &str| {
        let build_report = context
            .run(&format!("build --op sink_attention --case float16 --cann {cann} --json"))
            .assert_success()
            .parse_json();
        build_report["packages"][0]["verification"]["passed"].clone()
    };
    assert_eq!([count_passed_cases("8.0"), count_passed_cases("8.1")], [3, 5]);
}

#[test]
fn attention_rejects_out_of_range_lengths() {
    let context = create_bundled_workspace();
    context.replace_text("manifests/sink_attention.toml", "values = [11, 9, 2]", "values = [12, 9, 2]");
    context.write("ops/sink_attention/reference.cpp", "#include \"omni_reference.h\"\nvoid reference(omni::Case &) {}");
    context
        .run("build --op sink_attention --case padded/float16")
        .assert_failure()
        .assert_stderr_contains("tiling failed")
        .assert_stderr_contains("the token capacity of its tensor");
}
