//! The checks that precede a change to any node, and the automatic rollback.

use super::fixture::{CANN_8, ClusterFixture, get_node_fields, read_installed_version};
use crate::common::{CommandOutput, wait_until};
use crate::package::fixture::{PackageBuilder, quote_path};

/// Maps a library of the vendor on `node` into this process, as `dlopen` would.
fn load_vendor(cluster: &ClusterFixture, node: usize) -> memmap2::Mmap {
    let path = cluster.get_install_root(node).join("vendors/omni").join(omni_core::opp::layout::OP_API_LIBRARY);
    // SAFETY: The mapping is never read.
    unsafe { memmap2::Mmap::map(&std::fs::File::open(path).unwrap()).unwrap() }
}

fn create_cluster_with_versions(node_count: usize, versions: &[&str]) -> ClusterFixture {
    let cluster = ClusterFixture::with_local_nodes(node_count);
    for version in versions {
        cluster.run(&format!("install {}", cluster.create_package(version))).assert_success();
    }
    cluster
}

#[test]
fn a_failed_health_command_is_killed_with_its_background_processes() {
    let cluster = create_cluster_with_versions(1, &["1.0.0"]);
    cluster
        .run(&format!("install {} --health 'sleep 60 & echo $! >pid; false'", cluster.create_package("2.0.0")))
        .assert_failure();
    assert_eq!(cluster.read_versions(), ["1.0.0"]);
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", cluster.context.read("pid").trim())).unwrap_or_default();
    assert!(status.is_empty() || status.contains("zombie"), "{status}");
}

#[test]
fn the_automatic_rollback_restores_nodes_whose_vendor_is_loaded() {
    let cluster = create_cluster_with_versions(2, &["1.0.0"]);
    let health = "test $OMNI_PACK_NODE = n0 || { touch started; until test -e loaded; do sleep 0.05; done; false; }";
    let mut install =
        cluster.create_command(&format!("install {} --json --health '{health}'", cluster.create_package("2.0.0")));
    let install_thread = std::thread::spawn(move || CommandOutput::capture(&mut install));
    wait_until("the command starts on a node", || cluster.context.resolve_path("started").exists());
    let _mappings = [0, 1].map(|node| load_vendor(&cluster, node));
    cluster.context.write("loaded", "");
    let restart_message =
        format!("Restart the process that uses the version that was rolled back. Process {}", std::process::id());
    let failure_output = install_thread
        .join()
        .unwrap()
        .assert_failure()
        .assert_stderr_contains(&format!("warning: n0: {restart_message}"))
        .assert_stderr_contains(&format!("hint: {restart_message}"));
    assert_eq!(get_node_fields(&failure_output, "state"), ["rolled_back", "failed"]);
    assert_eq!(cluster.read_versions(), ["1.0.0"; 2]);
}

#[test]
fn an_unverified_package_is_reported_before_any_node_changes() {
    let cluster = create_cluster_with_versions(2, &["1.0.0"]);
    let install = format!("install {}", cluster.create_package("2.0.0"));
    for options in ["", "--force", "--dry-run", "--max-failures 2"] {
        cluster
            .run(&format!("{install} --require-verified {options}"))
            .assert_failure()
            .assert_stderr_contains("is not verified")
            .assert_output_excludes("Staging");
    }
    assert_eq!(cluster.read_versions(), ["1.0.0"; 2]);

    let stderr = cluster.run(&install).assert_success().stderr;
    let (before_staging, after_staging) = stderr.split_once("Staging on").unwrap();
    assert!(before_staging.contains("warning: n0, n1: ") && before_staging.contains("is not verified"), "{stderr}");
    assert!(!after_staging.contains("is not verified"), "{stderr}");
    cluster.run(&install).assert_success().assert_output_excludes("is not verified");
    cluster.run(&format!("{install} --require-verified")).assert_failure().assert_stderr_contains("is not verified");
}

#[test]
fn force_overrides_only_the_named_checks_and_a_refused_rollback_changes_no_node() {
    let cluster = create_cluster_with_versions(2, &["1.0.0", "2.0.0"]);
    let _mapping = load_vendor(&cluster, 1);
    let install = format!("install {}", cluster.create_package("3.0.0"));
    for command in ["rollback", "rollback --dry-run", "rollback --force=soc", &format!("{install} --force=soc,cann")] {
        let failure_output =
            cluster.run(&format!("{command} --json")).assert_failure().assert_stderr_contains("--force=in_use");
        assert_eq!(get_node_fields(&failure_output, "state"), ["behind", "failed"]);
    }
    assert_eq!(cluster.read_versions(), ["2.0.0"; 2]);
    cluster.run("rollback --force=in_use").assert_success().assert_stderr_contains("overridden by --force");
    assert_eq!(cluster.read_versions(), ["1.0.0"; 2]);
}

#[test]
fn a_rollback_to_an_untrusted_key_changes_no_node() {
    let cluster = create_cluster_with_versions(2, &["1.0.0"]);
    let other_context = crate::common::TestContext::new();
    let package = quote_path(PackageBuilder::new("omni", "1.5.0", &["Add"]).build_package(&other_context));
    let is_public_key = |path: &std::path::PathBuf| path.extension().is_some_and(|extension| extension == "pub");
    let mut files = walkdir::WalkDir::new(other_context.get_home_directory())
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    let key = quote_path(files.find(is_public_key).unwrap());
    cluster.run(&format!("install {package} --limit n1 --trust {key}")).assert_success();
    cluster.run(&format!("install {}", cluster.create_package("2.0.0"))).assert_success();
    cluster.run("rollback --force").assert_failure().assert_stderr_contains("not trusted");
    assert_eq!(cluster.read_versions(), ["2.0.0"; 2]);
    cluster.run(&format!("rollback --trust {key}")).assert_success();
    assert_eq!(cluster.read_versions(), ["1.0.0", "1.5.0"]);
}

#[test]
#[ignore = "needs sshd"]
fn a_rollback_to_another_soc_changes_no_node() {
    let cluster = ClusterFixture::new(2);
    for version in ["1.0.0", "2.0.0"] {
        cluster.run(&format!("install {}", cluster.create_package(version))).assert_success();
    }
    cluster.configure_node(1, "310P3", CANN_8);
    cluster.run("rollback").assert_failure().assert_stderr_contains("this node has ascend310p");
    assert_eq!(cluster.read_versions(), ["2.0.0"; 2]);
}

#[test]
#[ignore = "needs sshd"]
fn a_node_cannot_replace_the_package_of_a_node_that_shares_its_install_path() {
    let cluster = ClusterFixture::new(2);
    cluster.configure_node(1, "310P3", CANN_8);
    cluster.create_package("1.0.0");
    PackageBuilder::new("omni", "1.0.0", &["Add"])
        .with_edit(|build| build.identity_mut().socs = vec!["ascend310p".into()])
        .build_package(&cluster.context);
    let shared_root = cluster.context.resolve_path("shared");
    let install = format!("install dist --install-path {} --json", quote_path(&shared_root));
    cluster.run(&format!("{install} --limit n0")).assert_success();
    cluster
        .run(&format!("{install} --max-failures 1"))
        .assert_failure()
        .assert_stderr_contains("share an install path");
    assert_eq!(read_installed_version(&shared_root), "1.0.0");
    assert_eq!(get_node_fields(&cluster.run(&format!("{install} --limit n0")).assert_success(), "state"), ["current"]);
}

#[test]
fn a_skipped_file_and_an_absent_vendor_are_reported() {
    let cluster = create_cluster_with_versions(1, &["1.0.0"]);
    cluster.context.write("dist/empty.run", "");
    cluster.run("install dist").assert_success().assert_stderr_contains("`dist/empty.run` is not an omni-pack package");
    cluster.run("status omni").assert_success();
    cluster.run("status omin").assert_failure().assert_stderr_contains("No node has the vendor `omin`");
}
