use omni_exec::remote::RemoteMode;
use omni_exec::{ActionStatus, DO_NOT_CACHE_FILE};

use super::farm::FarmFixture;
use super::{
    ALL_OUTPUT_KINDS_SCRIPT, FIRST_ACTION, RemoteClientFixture, create_shell_action, format_sequence, read_output_text,
    snapshot_result,
};

#[test]
#[ignore = "needs buildbox-casd"]
fn only_upload_mode_writes_results() {
    let (farm, action) = (FarmFixture::new(), create_shell_action(ALL_OUTPUT_KINDS_SCRIPT));
    let initial_files = farm.read_stored_files();
    let mut first_client = RemoteClientFixture::new(&farm.get_url(), RemoteMode::Read);
    let executed_run = first_client.run(&action);
    assert_eq!(
        (&executed_run[FIRST_ACTION].status, farm.read_stored_files()),
        (&ActionStatus::Executed, initial_files)
    );

    // By now the result is in its own cache.
    first_client.get_settings_mut().mode = RemoteMode::Upload;
    assert!(first_client.run(&action).traffic.sent_bytes > 4 << 20);
    assert_eq!(first_client.run(&action).traffic.sent_bytes, 0);

    let mut second_client = RemoteClientFixture::new(&farm.get_url(), RemoteMode::Read);
    let fetched_run = second_client.run(&action);
    assert!(fetched_run[FIRST_ACTION].is_remote_cache_hit);
    assert_eq!(snapshot_result(&fetched_run), snapshot_result(&executed_run));
    let repeated_run = second_client.run(&action);
    assert_eq!(
        (&repeated_run[FIRST_ACTION].status, repeated_run[FIRST_ACTION].is_remote_cache_hit),
        (&ActionStatus::Cached, false)
    );
    assert!(first_client.warnings.0.is_empty() && second_client.warnings.0.is_empty());
}

#[test]
#[ignore = "needs buildbox-casd"]
fn workers_and_local_builds_share_cache_entries() {
    let farm = FarmFixture::new();
    for (producer_mode, consumer_mode) in
        [(RemoteMode::Execute, RemoteMode::Read), (RemoteMode::Upload, RemoteMode::Execute)]
    {
        let action = create_shell_action(&format!("echo {producer_mode:?} >out"));
        assert_eq!(
            RemoteClientFixture::new(&farm.get_url(), producer_mode).run(&action)[FIRST_ACTION].status,
            ActionStatus::Executed
        );
        assert!(
            RemoteClientFixture::new(&farm.get_url(), consumer_mode).run(&action)[FIRST_ACTION].is_remote_cache_hit
        );
    }
}

#[test]
#[ignore = "needs buildbox-casd"]
fn uncacheable_action_always_executes() {
    let farm = FarmFixture::new();
    let mut uncacheable_action = create_shell_action("echo x >out");
    uncacheable_action.cacheable = false;
    for mode in [RemoteMode::Upload, RemoteMode::Execute, RemoteMode::Execute] {
        for action in [&uncacheable_action, &create_shell_action(&format!("echo x >out; touch {DO_NOT_CACHE_FILE}"))] {
            let mut client = RemoteClientFixture::new(&farm.get_url(), mode);
            let run = client.run(action);
            assert_eq!(
                (&run[FIRST_ACTION].status, &*read_output_text(&run, FIRST_ACTION)),
                (&ActionStatus::Executed, "x\n")
            );
            assert_eq!(client.run(action)[FIRST_ACTION].status, ActionStatus::Executed);
        }
    }
}

#[test]
#[ignore = "needs buildbox-casd"]
fn corrupt_or_evicted_blob_causes_miss() {
    let farm = FarmFixture::new();
    // The small blob is transferred in a batch, and the large one as a stream.
    for line_count in [10, 700_000] {
        let (action, expected) = (create_shell_action(&format!("seq {line_count} >out")), format_sequence(line_count));
        RemoteClientFixture::new(&farm.get_url(), RemoteMode::Upload).run(&action);

        farm.corrupt_blob(expected.as_bytes());
        let mut client = RemoteClientFixture::new(&farm.get_url(), RemoteMode::Read);
        let run = client.run(&action);
        assert!(run[FIRST_ACTION].status == ActionStatus::Executed && read_output_text(&run, FIRST_ACTION) == expected);
        client.assert_single_warning("digest mismatch");

        std::fs::remove_file(farm.get_blob_path(&expected)).unwrap();
        let mut client = RemoteClientFixture::new(&farm.get_url(), RemoteMode::Upload);
        let run = client.run(&action);
        assert!(
            run[FIRST_ACTION].status == ActionStatus::Executed
                && read_output_text(&run, FIRST_ACTION) == expected
                && client.warnings.0.is_empty()
        );
        assert!(
            RemoteClientFixture::new(&farm.get_url(), RemoteMode::Read).run(&action)[FIRST_ACTION].is_remote_cache_hit
        );
    }
}
