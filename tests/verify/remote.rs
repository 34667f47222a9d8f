//! Verification on the fake NPU of a farm's worker, for a caller that has no CANN.

use super::fakes::FakeNpuHost;
use crate::remote::farm::FarmFixture;

#[test]
#[ignore = "needs buildbox-casd"]
fn remote_npu_verification_is_never_cached() {
    let host = FakeNpuHost::new();
    let farm = FarmFixture::with_worker_settings(2, vec![("OMNI_PACK_TOOLKITS", host.context.resolve_path("cann"))]);
    let remote_settings = format!("[remote]\nexecutor = \"{}\"\nnpus = [\"Ascend910B3\"]\n", farm.get_url());
    host.context
        .write("omni-pack.toml", format!("[package]\nvendor = \"omni\"\nversion = \"1.2.0\"\n{remote_settings}"));
    let verify_command = format!("verify {}", crate::package::fixture::quote_path(&host.package));
    host.context
        .run(&format!("{verify_command} --no-remote"))
        .assert_failure()
        .assert_stderr_contains("this machine has no CANN");
    host.context
        .run(&verify_command)
        .assert_success()
        .assert_stdout_contains("on Ascend910B3")
        .assert_stdout_contains("3 of 3 cases passed")
        .assert_stderr_contains("on a worker");
    assert!(host.get_sidecar_path(".verification.json.minisig").exists());

    host.write_setting("fault", "overrun");
    host.context.run(&verify_command).assert_failure().assert_stderr_contains("failed 1 of 3 cases on the NPU");
    host.write_setting("chip", "Ascend310P3");
    host.context
        .run(&verify_command)
        .assert_failure()
        .assert_stderr_contains("this machine's NPU is Ascend310P3, not ascend910b");
}
