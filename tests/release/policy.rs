//! What a channel takes, and what it refuses.

use omni_core::files::with_suffix;
use serde_json::{Value, json};

use super::fixture::{RepositoryFixture, create_build};
use crate::package::fixture::{self, PackageBuilder, quote_path};

#[track_caller]
fn assert_publish_refused(fixture: &RepositoryFixture, packages: &[std::path::PathBuf], channel: &str, reason: &str) {
    fixture.publish(packages, channel).assert_failure().assert_stderr_contains(reason);
    assert!(!fixture.context.resolve_path("repo").exists());
}

#[test]
fn the_development_key_signs_nothing_in_a_repository() {
    let fixture = RepositoryFixture::new();
    let package = [fixture.create_package(&create_build("1.0.0"))];
    fixture
        .run(&(RepositoryFixture::format_publish_command(&package, "stable") + " --key development"))
        .assert_failure()
        .assert_stderr_contains("a real signing key");
    fixture::sign_file(&fixture.context, &with_suffix(&package[0], ".verification.json"));
    assert_publish_refused(&fixture, &package, "stable", "is not signed with a trusted release key");
    fixture::sign_file(&fixture.context, &package[0]);
    assert_publish_refused(&fixture, &package, "stable", "is not signed with the key");
    fixture.run(&format!("sign {}", quote_path(&package[0]))).assert_success();
    fixture.publish(&package, "stable").assert_success();
}

#[test]
fn every_command_that_needs_a_real_key_takes_the_key_release() {
    let mut fixture = RepositoryFixture::new();
    fixture.env.retain(|(name, _)| *name != "OMNI_PACK_SIGNING_KEY");
    fixture.publish_version("1.0.0", "nightly");
    for line in ["promote", "yank 1.0.0", "yank 1.0.0 --undo", "refresh", "prune", "mirror --to copy --lifetime-days 9"]
    {
        fixture.run(line).assert_success();
    }
    assert_eq!(
        fixture
            .create_node()
            .install_and_get_version(fixture.context.resolve_path("copy").to_str().unwrap(), "--channel stable"),
        "1.0.0"
    );
}

#[test]
fn a_misspelled_channel_gets_the_workspace_s_channels() {
    let mut fixture = RepositoryFixture::new();
    fixture.env.clear();
    fixture.context.run("init").assert_success();
    for line in
        ["release --channel", "publish a.run --channel", "promote --from", "yank 1.0.0 --channel", "prune --channel"]
    {
        fixture
            .run(&format!("{line} tyr"))
            .assert_exit_code(2)
            .assert_stderr_contains("has no channel `tyr`")
            .assert_stderr_contains("choose from: try");
    }
    fixture.declare_channels(
        "[channels.nightly]\nrepository = \"a\"\n[channels.stable]\nrepository = \"b\"\n[channels.beta]",
    );
    fixture.run("refresh --channel stabel").assert_exit_code(2).assert_stderr_contains("did you mean `stable`?");
    fixture.run("refresh --channel beta").assert_exit_code(2).assert_stderr_contains("Name the repository");
    fixture.run("refresh").assert_exit_code(2).assert_stderr_contains("several repositories");
}

#[test]
fn a_record_may_be_signed_by_a_trusted_npu_host() {
    let (fixture, npu_host) = (RepositoryFixture::new(), RepositoryFixture::new());
    let package = [fixture.create_package(&create_build("1.0.0"))];
    npu_host.write_record(&package[0], |_| {});
    assert_publish_refused(&fixture, &package, "stable", "is not signed with a trusted release key");
    fixture
        .run(&format!(
            "{} --trust {}",
            RepositoryFixture::format_publish_command(&package, "stable"),
            npu_host.load_signer().public_key()
        ))
        .assert_success();
}

#[test]
fn every_binary_of_every_operator_needs_a_pass_on_an_npu() {
    let fixture = RepositoryFixture::new();
    let package = [fixture.create_package(&PackageBuilder::new("acme", "1.0.0", &["Add", "Mul"]))];
    let faults: [(&str, Value, &str); 7] = [
        ("/operators/1/binaries/1/on", json!("none"), "`Mul` has binaries that no case ran: single"),
        ("/operators/1/passed", json!(0), "`Mul` did not run"),
        ("/operators/1/op_type", json!("Other"), "`Mul` did not run"),
        ("/operators/0/failed", json!(1), "some of its cases failed"),
        ("/package_sha256", json!("0".repeat(64)), "was made for other bytes"),
        ("/format", json!(2), "has format 2"),
        ("/operators", json!([]), "`Add` did not run"),
    ];
    for (pointer, value, reason) in faults {
        fixture.write_record(&package[0], |record| *record.pointer_mut(pointer).unwrap() = value);
        assert_publish_refused(&fixture, &package, "nightly", reason);
    }
    fixture.write_record(&package[0], |record| record["case"] = json!("small"));
    assert_publish_refused(&fixture, &package, "nightly", "covers only some cases");
    std::fs::remove_file(with_suffix(&package[0], ".verification.json")).unwrap();
    assert_publish_refused(&fixture, &package, "nightly", "there is no verification record");

    fixture.declare_channels("[channels.nightly]\nverification = \"none\"");
    fixture.publish(&package, "nightly").assert_success();
    fixture.run("promote").assert_failure().assert_stderr_contains("The channel `stable` needs a pass on an NPU");
}

#[test]
fn a_gap_in_a_record_or_in_its_source_check_needs_a_waiver() {
    let fixture = RepositoryFixture::new();
    fixture.declare_channels("[channels.stable]\nverification = \"emulator\"");
    let package = [fixture.create_package(&create_build("1.0.0"))];
    let gaps = [
        ("tiling_keys_missed", json!([4, 5]), "no case reached the tiling keys 4, 5"),
        ("not_run", json!(["int8 is not verified, since no case covers it"]), "int8 is not verified"),
        ("not_run", json!(["no case compares the output `y`"]), "no case compares the output `y`"),
    ];
    for (field, value, reason) in gaps {
        fixture.write_record(&package[0], |record| record["operators"][0][field] = value.clone());
        assert_publish_refused(&fixture, &package, "stable", reason);
        fixture.write_record(&package[0], |record| {
            record["source_check"] = record["operators"].clone();
            (record["source_check"][0][field], record["operators"][0]["passed"]) = (value, json!(0));
        });
        assert_publish_refused(&fixture, &package, "stable", reason);
    }
    fixture.write_record(&package[0], |record| {
        record["operators"][0]["not_run"] = json!(["no case compares the output `y`"]);
        record["operators"][0]["ignored_outputs"] = json!(["y"]);
    });
    fixture.publish(&package, "stable").assert_success();
}

#[test]
fn a_source_check_is_no_pass_on_an_npu() {
    let fixture = RepositoryFixture::new();
    let package = [fixture.create_package(&create_build("1.0.0"))];
    fixture.write_record(&package[0], |record| {
        record["source_check"] = record["operators"].clone();
        record["source_check"][0]["on"] = json!("emulator");
        (record["operators"][0]["on"], record["operators"][0]["passed"]) = (json!("none"), json!(0));
    });
    assert_publish_refused(&fixture, &package, "stable", "`Add` did not run");
    fixture.declare_channels("[channels.stable]\nverification = \"emulator\"");
    fixture.publish(&package, "stable").assert_success();
    assert!(fixture.context.read(fixture.find_stored_file("1.0.0", "report.html")).contains("sources only"));
}

#[test]
fn a_waiver_admits_an_operator_and_is_shown() {
    let fixture = RepositoryFixture::new();
    let package = [fixture.create_package(&create_build("1.0.0"))];
    fixture.write_record(&package[0], |record| {
        record["operators"][0]["passed"] = json!(0);
        record["operators"][0]["waiver"] = json!("needs eight devices");
    });
    fixture
        .publish(&package, "stable")
        .assert_success()
        .assert_stdout_contains("Waived for `Add`: needs eight devices");
    for document in ["report.html", "junit.xml", "provenance.json"] {
        assert!(
            fixture.context.read(fixture.find_stored_file("1.0.0", document)).contains("needs eight devices"),
            "{document}"
        );
    }
}

#[test]
fn emulated_and_real_packages_never_share_a_channel() {
    let fixture = RepositoryFixture::new();
    let emulated =
        [fixture.create_package(&create_build("1.0.0").with_edit(|build| build.identity_mut().emulated = true))];
    fixture.declare_channels("[channels.stable]\nverification = \"none\"\n[channels.try]\nemulated = true");
    assert_publish_refused(&fixture, &emulated, "stable", "is emulated, and the channel `stable` is for real packages");
    assert_publish_refused(&fixture, &[fixture.create_package(&create_build("2.0.0"))], "try", "is a real package");
    fixture.publish(&emulated, "try").assert_success();
    fixture.run("promote --from try").assert_failure().assert_stderr_contains("is emulated");

    fixture.publish_version("2.0.0", "stable");
    fixture.declare_channels("[channels.stable]\nemulated = true");
    fixture
        .run("promote --from try")
        .assert_failure()
        .assert_stderr_contains("holds real packages, and cannot change its kind");
}

#[test]
fn a_host_without_the_workspace_follows_the_policy_in_the_index() {
    let fixture = RepositoryFixture::new();
    fixture.declare_channels("[channels.try]\nemulated = true");
    let emulated = |version| {
        [fixture.create_package(&create_build(version).with_edit(|build| build.identity_mut().emulated = true))]
    };
    fixture.publish(&emulated("1.0.0"), "try").assert_success();
    std::fs::remove_file(fixture.context.resolve_path("omni-pack.toml")).unwrap();
    fixture.publish(&emulated("1.1.0"), "try").assert_success();
}

#[test]
fn no_channel_takes_a_partial_package_or_a_mixed_set() {
    let fixture = RepositoryFixture::new();
    fixture.declare_channels("[channels.stable]\nverification = \"none\"");
    assert_publish_refused(
        &fixture,
        &[fixture.create_package(&create_build("1.0.0").with_edit(|build| build.identity_mut().partial = true))],
        "stable",
        "is partial",
    );
    let two = [fixture.create_package(&create_build("1.0.0")), fixture.create_package(&create_build("1.1.0"))];
    assert_publish_refused(&fixture, &two, "stable", "not both 1.0.0 and 1.1.0");
    assert_publish_refused(&fixture, &two[..1], "../stable", "the channel name");
}

#[test]
fn a_release_that_lacks_a_cell_does_not_become_the_latest() {
    let fixture = RepositoryFixture::new();
    let for_950 = create_build("1.0.0").with_edit(|build| build.identity_mut().socs = vec!["ascend950".into()]);
    fixture
        .publish(&[fixture.create_package(&create_build("1.0.0")), fixture.create_package(&for_950)], "stable")
        .assert_success();
    let fewer = [fixture.create_package(&create_build("1.1.0"))];
    fixture
        .publish(&fewer, "stable")
        .assert_failure()
        .assert_stderr_contains("The matrix is incomplete")
        .assert_stderr_contains("acme for ascend950");
    assert_eq!(fixture.list_versions("stable"), ["1.0.0"]);
    let line = RepositoryFixture::format_publish_command(&fewer, "stable") + " --drop-cells";
    fixture.run(&line).assert_success().assert_stdout_contains("breaking: no package any more: acme for ascend950");
}

#[test]
fn errors_in_a_channel_table_are_reported() {
    let fixture = RepositoryFixture::new();
    for (table, reason) in [
        ("[channels.try]\nemulated = true\nverification = \"npu\"", "never runs on an NPU"),
        ("[channels.Nightly]", "lowercase letters"),
        ("[channels.nightly]\nkeep = 0", "keep"),
        ("[channels.nightly]\nemulate = true", "emulated"),
    ] {
        fixture.declare_channels(table);
        fixture.run("check").assert_failure().assert_stderr_contains(reason).assert_stderr_contains("omni-pack.toml:");
    }
}
