//! A key in the role `records` vouches for verification records and for nothing else.

use omni_core::files::with_suffix;
use omni_core::home::UserDirectories;
use omni_package::{Signer, TrustedKeys};

use super::fixture::{RepositoryFixture, create_build};
use crate::package::fixture::quote_path;

#[test]
fn a_records_key_is_accepted_for_records_only() {
    let (publisher, npu_host) = (RepositoryFixture::new(), RepositoryFixture::new());
    npu_host.run("key generate npu --role records --no-passphrase").assert_success();
    let directory = npu_host.context.get_home_directory();
    let home = UserDirectories { config: directory.clone(), data: directory.clone(), cache: directory.clone() };
    let npu_signer = Signer::from_key_reference(&home, "npu", || unreachable!()).unwrap();
    publisher.run(&format!("key trust {}", quote_path(directory.join("keys/npu.pub")))).assert_success();
    publisher.run("key list").assert_stdout_contains("trusted for records only");

    let package = publisher.create_package(&create_build("1.0.0"));
    let (record, quoted_package) = (with_suffix(&package, ".verification.json"), quote_path(&package));
    npu_signer.sign_file(&record).unwrap();
    publisher.publish(std::slice::from_ref(&package), "stable").assert_success();
    publisher.run(&format!("sign {quoted_package}")).assert_success();
    npu_host
        .run(&format!("sign {quoted_package} --unsigned --key npu"))
        .assert_failure()
        .assert_stderr_contains("signs verification records only");

    npu_signer.sign_file(&package).unwrap();
    let sign = format!("sign {quoted_package}");
    publisher.run(&sign).assert_failure().assert_stderr_contains("trusted for verification records only");
    // Naming the key without its role does not widen it.
    let plain_key = npu_signer.public_key().to_string().replace("records:", "");
    publisher.run(&format!("key trust {plain_key}")).assert_success();
    publisher.run(&format!("{sign} --trust {plain_key}")).assert_failure().assert_stderr_contains("records only");
    publisher.run(&format!("key trust {plain_key} --role all")).assert_success();
    publisher.run(&sign).assert_success();
}

#[test]
fn any_key_can_be_trusted_for_records_only() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    let (node, key) = (fixture.create_node(), fixture.load_signer().public_key().to_string());
    let assert_refused = |options: &str| {
        let output = node.install(fixture.get_repository(), &format!("--channel stable {options}"));
        output.assert_failure().assert_stderr_contains("trusted for verification records only");
    };
    assert_refused(&format!(
        "--trust records:{}",
        quote_path(fixture.context.get_home_directory().join("keys/release.pub"))
    ));
    node.context.run(&format!("key trust {key} --role records")).assert_success();
    assert_refused("");
}

#[test]
fn the_signature_of_a_record_is_valid_for_no_other_kind_of_file() {
    let signer = RepositoryFixture::new().load_signer();
    let trust = TrustedKeys { keys: vec![signer.public_key().clone()] };
    let signature = signer.sign_bytes(b"{}", "package.run.verification.json").unwrap();
    assert_eq!(trust.verify_record(b"{}", &signature).unwrap(), signer.public_key().get_id());
    let error = trust.verify_bytes(b"{}", &signature).unwrap_err();
    assert_eq!(error.to_string(), "it is the signature of a verification record");
}
