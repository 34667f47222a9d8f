//! Every command reports the same gaps in a package's verification.

use super::{KERNEL_PATH, MANIFEST_PATH, TILING_PATH, create_scaled_add_workspace, list_packages, read_record};
use crate::common::TestContext;
use crate::package::fixture;

const ONE_CASE: &str = "reference = \"reference.cpp\"\ncases = [{ dims = { rows = [2], d = 8 } }]";
const REFERENCE_PATH: &str = "ops/scaled_add/reference.cpp";

/// Gives the kernel the tiling keys 8 and 9, of which tiling chooses the row length.
fn add_tiling_keys(context: &TestContext) {
    // Only the listed cases decide which keys are reached.
    context.replace_text(MANIFEST_PATH, "[verify]", "[verify]\nderived_shapes = 0");
    let key_dispatch = "if (TILING_KEY_IS(8)) { kernel.Process(); } else if (TILING_KEY_IS(9)) { kernel.Process(); }";
    context.replace_text(KERNEL_PATH, "kernel.Process();", key_dispatch);
    context.replace_text(
        TILING_PATH,
        "    context->GetWorkspaceSizes",
        "context->SetTilingKey(columnCount);\ncontext->GetWorkspaceSizes",
    );
}

/// Builds the package and signs it with a release key. Returns its path as an argument.
fn build_and_sign(context: &TestContext, is_verified: bool) -> String {
    assert_eq!(context.run("build --json").assert_success().parse_json()["packages"][0]["verified"], is_verified);
    let package = fixture::quote_path(&list_packages(context)[0]);
    if !context.get_home_directory().join("keys/release.pub").exists() {
        context.run("key generate release --no-passphrase").assert_success();
        context.write("omni-pack.toml", context.read("omni-pack.toml") + "\n[channels.trial]\nemulated = true\n");
    }
    let sign_output = context.run(&format!("sign {package} --key release")).assert_success();
    assert_eq!(sign_output.stderr.contains("incomplete verification"), !is_verified);
    assert_eq!(
        context.run(&format!("inspect {package} --json")).assert_success().parse_json()["verification"]["complete"],
        is_verified
    );
    package
}

fn format_publish_command(package: &str) -> String {
    format!("publish {package} --repo repo --channel trial --key release")
}

#[test]
fn unreached_tiling_key_in_one_binary_requires_waiver() {
    let cases = "cases = [{ dims = { rows = [2], d = 8 } }, { dims = { rows = [2], d = 9 }, dtypes = [\"float32\"] }]";
    let context = create_scaled_add_workspace(&format!("reference = \"reference.cpp\"\n{cases}"));
    context.replace_text(MANIFEST_PATH, r#"T = ["float32"]"#, r#"T = ["float32", "float16"]"#);
    add_tiling_keys(&context);
    let gap = "reached the tiling key 9 of ScaledAdd_";
    context.run("build").assert_success().assert_stderr_contains(gap);
    let package = build_and_sign(&context, false);
    context
        .run(&format!("inspect {package}"))
        .assert_success()
        .assert_stdout_contains("verified only in part")
        .assert_stdout_contains(gap);
    context
        .run(&format!("install {package} --soc ascend910b --install-path node"))
        .assert_success()
        .assert_stderr_contains(gap);
    context.run(&format_publish_command(&package)).assert_failure().assert_stderr_contains(gap);

    context.replace_text(MANIFEST_PATH, "[verify]", "[verify]\nwaiver = \"key 9 is for float32\"");
    build_and_sign(&context, false);
    context.run(&format_publish_command(&package)).assert_success().assert_stdout_contains("key 9 is for float32");
    context
        .run("install repo --channel trial --soc ascend910b --install-path other")
        .assert_success()
        .assert_stderr_contains(gap);
    let repository_files =
        walkdir::WalkDir::new(context.resolve_path("repo")).into_iter().map(|entry| entry.unwrap().into_path());
    let documents = repository_files.filter(|path| path.ends_with("junit.xml") || path.ends_with("report.html"));
    assert_eq!(documents.filter(|path| context.read(path).contains(gap)).count(), 2);

    context.replace_text(MANIFEST_PATH, ", dtypes = [\"float32\"] }", " }");
    build_and_sign(&context, true);
}

#[test]
fn a_mixed_kernel_is_verified_only_if_its_cube_cores_ran() {
    for (statements, skips_cube_cores) in [
        ("KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_1); if ASCEND_IS_AIC { return; }", false),
        ("if ASCEND_IS_AIC { __builtin_trap(); }", true),
        ("KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY); if ASCEND_IS_AIC { return; }", false),
    ] {
        let context = create_scaled_add_workspace(ONE_CASE);
        let source = context.read(KERNEL_PATH).replace("KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);", "");
        context.write(KERNEL_PATH, source.replace("kernel.Process();", &format!("{statements} kernel.Process();")));
        let package = build_and_sign(&context, !skips_cube_cores);
        let output = context.run(&format_publish_command(&package));
        if skips_cube_cores {
            output.assert_failure().assert_stderr_contains("only the vector cores")
        } else {
            output.assert_success()
        };
    }
}

#[test]
fn an_in_place_output_must_change_in_some_case_of_each_tiling_key() {
    let no_op_case = "{ dims = { rows = [2], d = 8 }, attrs = { alpha = 0 } }";
    let context = create_scaled_add_workspace(&format!(
        "reference = \"reference.cpp\"\noutputs.x = \"exact\"\ncases = [{no_op_case}]"
    ));
    context.replace_text(MANIFEST_PATH, r#"name = "y""#, r#"name = "x""#);
    context.replace_text(REFERENCE_PATH, r#"output("y")"#, r#"output("x")"#);
    add_tiling_keys(&context);
    context
        .run("build")
        .assert_failure()
        .assert_stderr_contains("the in-place output `x` should keep the values of its input");

    // A change that lies within the tolerance is no better.
    context.replace_text(MANIFEST_PATH, "outputs.x = \"exact\"", "");
    context.replace_text(MANIFEST_PATH, "alpha = 0 }", "alpha = 1e-6 }");
    context.run("build").assert_failure().assert_stderr_contains("an empty kernel would pass");
    assert!(list_packages(&context).is_empty());

    context.replace_text(MANIFEST_PATH, "cases = [", "cases = [{ dims = { rows = [2], d = 9 } }, ");
    context
        .run("build")
        .assert_success()
        .assert_stderr_contains("no case that an empty kernel would fail reached the tiling key 8");
}

#[test]
fn failed_verify_withdraws_record_regardless_of_options() {
    let context = create_scaled_add_workspace(&format!("{ONE_CASE}\nderived_shapes = 0\ninputs.x = \"reference\""));
    // The reference is wrong for the inputs of all seeds but the first one that it sees in a process.
    let reference = context.read(REFERENCE_PATH).replace("y[i] = ", "y[i] = (calls > 1) + ");
    let inputs = "void inputs(omni::Case &) { ++calls; }";
    context.write(REFERENCE_PATH, format!("static int calls;\n{reference}\n{inputs}\n"));
    let package = build_and_sign(&context, true);

    context
        .run(&format!("verify {package} --seeds 2 --out other.json"))
        .assert_failure()
        .assert_stderr_contains("withdrawn");
    assert_eq!(read_record(&context)["failed"], 1);
    context
        .run(&format!("inspect {package}"))
        .assert_success()
        .assert_stdout_contains("not verified: it failed 1 case");
    context.run(&format!("sign --unsigned {package}")).assert_failure().assert_stderr_contains("failed verification");
    context.run(&format_publish_command(&package)).assert_failure().assert_stderr_contains("some of its cases failed");

    // A pass with other seeds does not restore the record.
    for command in ["build".into(), format!("verify {package}")] {
        context.run(&command).assert_failure().assert_stderr_contains("failed the case 1/float32 with seed 1");
    }
    context.run("build --seed 1").assert_success();
    assert_eq!(read_record(&context)["failed"], 0);
    context.run("build --seeds 2").assert_failure();
    context
        .run(&format!("inspect {package}"))
        .assert_success()
        .assert_stdout_contains("not verified: it failed 1 case");
}
