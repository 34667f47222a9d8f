//! A vendor tree that others built and published: that of the `vllm-ascend` 0.23.0 wheel.

use std::path::PathBuf;

use omni_core::opp;
use omni_core::opp::layout;

use super::fixture::{quote_path, snapshot_directory};
use crate::common::{CommandOutput, TestContext};

/// `.ci/checks/package install` puts it there.
fn get_published_tree() -> PathBuf {
    let tree =
        PathBuf::from(std::env::var_os("CI_TOOLS").expect("CI_TOOLS is set")).join("vllm-ascend/custom_transformer");
    assert!(tree.is_dir(), "run `.ci/checks/package install`");
    tree
}

#[test]
#[ignore = "needs the vllm-ascend wheel"]
fn reindexed_tree_installs_identical_bytes_with_both_installers() {
    let context = TestContext::new();
    let mut original_files = snapshot_directory(&get_published_tree());
    original_files.remove(layout::SET_ENV_SCRIPT).unwrap();
    let is_index = |path: &str| path.starts_with(&layout::get_index_directory("ascend910b"));
    assert_eq!((original_files.len(), original_files.keys().filter(|path| is_index(path)).count()), (802, 38));
    context.copy_path(get_published_tree(), "custom_transformer");
    fs_err::remove_dir_all(context.resolve_path("custom_transformer").join(layout::get_index_directory(""))).unwrap();

    let pack_report = context
        .run("pack custom_transformer --reindex --version 0.23.0 --out out --json")
        .assert_success()
        .parse_json();
    assert_eq!(pack_report["oddities"], serde_json::json!([]));
    let package = pack_report["packages"][0]["path"].as_str().unwrap();
    assert!(package.ends_with("custom_opp_custom_transformer-0.23.0-cann9.1.0-ascend910b-linux_x86_64.run"));
    // Forced, since this machine may have another architecture or an older glibc.
    context.run(&format!("install {} --force --install-path rust", quote_path(package))).assert_success();
    let target = format!("--install-path={}", context.resolve_path("shell").display());
    CommandOutput::capture(context.create_program_command("sh").args([package, "--force", &target])).assert_success();
    for root in ["rust", "shell"] {
        let directory = context.resolve_path(root).join("vendors/custom_transformer");
        for (path, bytes) in &original_files {
            assert!(fs_err::read(directory.join(path)).unwrap() == *bytes, "{root}: {path} differs");
        }
        assert_eq!(snapshot_directory(&directory).len(), original_files.len() + 3);
    }
    context.run("status --install-path shell").assert_success().assert_stdout_contains("intact");
    context
        .run(&format!("diff {} rust --fail-on-breaking", quote_path(get_published_tree())))
        .assert_success()
        .assert_stdout_contains("no changes");
}

#[test]
#[ignore = "needs the vllm-ascend wheel"]
fn ops_info_reproduces_published_kernel_names_and_keys() {
    let tree = opp::VendorTree::read(&get_published_tree()).unwrap();
    let kernels = tree.read_kernel_jsons().unwrap().remove("ascend910b").unwrap();
    let mut matched_count = 0;
    for info in
        opp::parse_ops_info(&tree.read_file(&layout::get_ops_info_path("ascend910b")).unwrap().unwrap()).unwrap()
    {
        for binary in info.list_binaries() {
            let published_info = kernels.get(&format!("ascend910b/{}/{}.json", info.get_op_file(), binary.name));
            let published_info = &published_info.unwrap_or_else(|| panic!("it has no {}", binary.name))["supportInfo"];
            let deterministic = published_info["deterministic"].as_str().unwrap().parse().ok();
            let generated_info =
                opp::format_kernel_json(&info, &binary, &opp::KernelBuild { deterministic, ..Default::default() });
            let generated_info = &generated_info.parse::<serde_json::Value>().unwrap()["supportInfo"];
            // Its builder's script rewrites this one value for a few operators.
            let published_info: serde_json::Value =
                published_info.to_string().replace("FormatDefault", "FormatAgnostic").parse().unwrap();
            for key in ["simplifiedKey", "staticKey", "inputs", "outputs", "attrs"] {
                assert_eq!(generated_info[key], published_info[key], "{key} of {}", binary.name);
            }
            matched_count += 1;
        }
    }
    assert_eq!(matched_count, 135);
}
