//! What users stored with an earlier omni-pack opens, whole, in this one.
//!
//! `format-1.tar.zst` is the output of omni-pack 0.1.0, and is never made again: a new format gets a file of its own.
//!
//! | In it | Made by |
//! |---|---|
//! | `workspace` | `init` |
//! | `records` | `build --channel` and `bench` there |
//! | `repository` | `pack` and `publish` of 0.9.0 (yanked, pruned), 1.0.0, 1.1.0 (zstd) and 1.2.0 (yanked) |
//! | `first.pub` | the key that signed these |
//! | `opp` | 1.0.0 by its own script, then `install` of 1.1.0 |

#[path = "../common/mod.rs"]
mod common;

use common::TestContext;
use omni_pack::release::BuildRecord;
use omni_pack::verify::{BenchRecord, CasesFile};
use omni_package::verification::VerificationRecord;
use serde_json::{Value, json};

fn stored() -> TestContext {
    let context = TestContext::new();
    let archive = zstd::Decoder::new(include_bytes!("format-1.tar.zst").as_slice()).unwrap();
    tar::Archive::new(archive).unpack(context.resolve_path("")).unwrap();
    context.run("key trust first.pub").assert_success();
    context
}

/// Whether `read` has all that `stored` has. A later omni-pack may add fields.
fn covers(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| covers(&read[name], field)),
        (Value::Array(read), Value::Array(stored)) => {
            read.len() == stored.len() && read.iter().zip(stored).all(|(read, stored)| covers(read, stored))
        }
        _ => read == stored,
    }
}

#[test]
fn a_workspace_builds() {
    let report = stored().run("-C workspace build --json").assert_success().parse_json();
    assert_eq!(report["packages"][0]["verification"], json!({ "on": "emulator", "passed": 9, "failed": 0 }));
}

#[test]
fn records_lose_nothing() {
    let context = stored();
    for name in ["verification", "cases", "build", "bench"] {
        let path = context.resolve_path(format!("records/{name}.json"));
        let bytes = fs_err::read(&path).unwrap();
        let read = match name {
            "verification" => json!(VerificationRecord::parse(&bytes, &path).unwrap()),
            "cases" => json!(CasesFile::parse(&bytes, &path).unwrap()),
            "build" => json!(BuildRecord::parse(&bytes, &path).unwrap()),
            _ => json!(BenchRecord::read(&path).unwrap()),
        };
        assert!(covers(&read, &serde_json::from_slice(&bytes).unwrap()), "{name} was read as {read}");
    }
}

#[test]
fn a_repository_installs_and_keeps_its_yanks_under_a_new_publisher() {
    let context = stored();
    context.run("mirror --repo repository --to copy").assert_success();
    context.run("key generate release --no-passphrase").assert_success();
    context.run("refresh --repo repository").assert_success().assert_stdout_contains("serial 8");
    for repository in ["repository", "copy"] {
        let install = |wanted| context.run(&format!("install {repository} {wanted} --install-path {repository}-node"));
        install("--version 1.0.0").assert_success().assert_stdout_contains("Installed acme 1.0.0");
        install("--channel stable").assert_success().assert_stdout_contains("Installed acme 1.1.0");
        install("--version 1.2.0")
            .assert_failure()
            .assert_stderr_contains("was yanked from the channel `stable`: wrong");
        install("--version 0.9.0").assert_failure().assert_stderr_contains("was yanked from the channel `stable`: old");
    }
    context.run("changes 1.0.0 1.2.0 --repo repository").assert_success().assert_stdout_contains("add.py");
}

#[test]
fn a_node_shows_its_versions_and_rolls_back() {
    let context = stored();
    let vendor = || context.run("status --install-path opp --json").assert_success().parse_json()["vendors"][0].clone();
    let (newer, older) = (json!({ "version": "1.1.0", "registered": true }), json!({ "version": "1.0.0" }));
    let status = vendor();
    assert!(covers(&status, &newer) && covers(&status["earlier"], &json!([older])), "{status}");
    assert!(status["receipt"]["signer"].is_string(), "{status}");
    context.run("rollback acme --install-path opp").assert_success();
    assert_eq!(vendor()["receipt"], json!({ "format": 1, "signer": null, "overrides": [] }));
    assert_eq!(context.read("opp/vendors/acme/op_impl/ai_core/tbe/acme_impl/dynamic/add.py"), "# 1.0.0\n");
}
