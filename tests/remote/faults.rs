use std::net::TcpListener;
use std::sync::atomic::Ordering;
use std::time::Duration;

use omni_exec::remote::RemoteMode;
use omni_exec::{Action, ActionId, ActionInput, ActionStatus};

use super::farm::FarmFixture;
use super::{
    FIRST_ACTION, RemoteClientFixture, create_shell_action, create_traced_action, get_failure_text, read_output_text,
    with_input,
};
use crate::common::{TestContext, wait_until};

/// Records its start in `$T/runs`, and exits when `$T/go` exists.
const BLOCKING_SCRIPT: &str =
    "echo run >>$T/runs; until [ -e $T/go ] || [ ! -d $T ]; do sleep 0.1; done; echo done >out";

/// Starts a server that closes every connection, and returns its URL.
pub fn start_disconnecting_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("grpc://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    url
}

fn wait_for_action_start(context: &TestContext) {
    wait_until("the action starts", || context.resolve_path("runs").exists());
}

#[test]
fn unavailable_cache_warns_once() {
    let actions: Vec<Action> = (0..50).map(|index| create_shell_action(&format!("echo {index} >out"))).collect();
    let mut client = RemoteClientFixture::new(&start_disconnecting_server(), RemoteMode::Upload);
    assert_eq!(client.try_run(&actions).unwrap().count_actions().executed_count, 50);
    client.assert_single_warning("continuing without the remote cache grpc://127.0.0.1:");
}

#[test]
fn unavailable_executor_fails_run_unless_cached() {
    let (action, url) = (create_shell_action("echo x >out"), start_disconnecting_server());
    let mut client = RemoteClientFixture::new(&url, RemoteMode::Execute);
    client.get_settings_mut().retry_timeout = Duration::from_millis(500);
    let error = client.try_run(std::slice::from_ref(&action)).unwrap_err();
    assert_eq!(error.to_string(), format!("The server {url} cannot run actions"));

    let settings = client.options.remote.take();
    client.run(&action);
    client.options.remote = settings;
    assert_eq!(client.run(&action)[FIRST_ACTION].status, ActionStatus::Cached);
}

#[test]
#[ignore = "needs buildbox-casd"]
fn cache_crash_during_build_warns_once() {
    let (mut farm, context) = (FarmFixture::new(), TestContext::new());
    let mut client = RemoteClientFixture::new(&farm.get_url(), RemoteMode::Upload);
    let actions = [
        create_traced_action(&context, BLOCKING_SCRIPT),
        with_input(create_shell_action("cp in out"), "in", ActionInput::Output(FIRST_ACTION, "out".into())),
    ];
    std::thread::scope(|scope| {
        let build = scope.spawn(|| client.try_run(&actions).unwrap());
        wait_for_action_start(&context);
        farm.kill();
        context.write("go", "");
        assert_eq!(read_output_text(&build.join().unwrap(), ActionId(1)), "done\n");
    });
    client.assert_single_warning("continuing without the remote cache");
}

#[test]
#[ignore = "needs buildbox-casd"]
fn action_is_resubmitted_after_executor_restart() {
    let (mut farm, context) = (FarmFixture::new(), TestContext::new());
    let mut client = RemoteClientFixture::new(&farm.get_url(), RemoteMode::Execute);
    let action = with_input(create_traced_action(&context, BLOCKING_SCRIPT), "in", ActionInput::from_text("an input"));
    std::thread::scope(|scope| {
        let build = scope.spawn(|| client.run(&action));
        wait_for_action_start(&context);
        farm.kill();
        std::fs::rename(farm.context.resolve_path("store"), farm.context.resolve_path("lost")).unwrap();
        farm.start();
        context.write("go", "");
        assert_eq!(read_output_text(&build.join().unwrap(), FIRST_ACTION), "done\n");
    });
    assert_eq!(context.read("runs"), "run\nrun\n");
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn dropped_stream_is_resumed() {
    let (farm, context) = (FarmFixture::new(), TestContext::new());
    let proxy = farm.start_proxy("", "grpc_read_timeout 2s;");
    let mut client = RemoteClientFixture::new(&proxy.get_url(), RemoteMode::Execute);
    std::thread::scope(|scope| {
        let build = scope.spawn(|| client.run(&create_traced_action(&context, BLOCKING_SCRIPT)));
        wait_until("a second stream is dropped", || proxy.count_calls("/WaitExecution") > 0);
        context.write("go", "");
        assert_eq!(read_output_text(&build.join().unwrap(), FIRST_ACTION), "done\n");
    });
    assert_eq!(context.read("runs"), "run\n");
}

#[test]
#[ignore = "needs buildbox-casd"]
fn killed_wrapper_is_retried() {
    let (farm, context) = (FarmFixture::new(), TestContext::new());
    let mut client = RemoteClientFixture::new(&farm.get_url(), RemoteMode::Execute);
    let killed_once_action =
        create_traced_action(&context, "if mkdir $T/killed; then kill -9 $PPID; sleep 60; fi; echo done >out");
    assert_eq!(read_output_text(&client.run(&killed_once_action), FIRST_ACTION), "done\n");
    client.assert_single_warning("; retrying");

    let always_killed_action = create_traced_action(&context, "echo run >>$T/runs; kill -9 $PPID; sleep 60");
    assert!(get_failure_text(&client.run(&always_killed_action)).contains("exited without a report"));
    assert_eq!(context.read("runs"), "run\n".repeat(3));
}

#[test]
#[ignore = "needs buildbox-casd"]
fn worker_rejects_corrupt_input() {
    let farm = FarmFixture::new();
    let create_reading_action =
        |script| with_input(create_shell_action(script), "in", ActionInput::from_text("an input"));
    let mut client = RemoteClientFixture::new(&farm.get_url(), RemoteMode::Execute);
    client.run(&create_reading_action("wc in >out"));
    farm.corrupt_blob(b"an input");
    // This server does not replace an existing blob on upload.
    let failure_text = get_failure_text(&client.run(&create_reading_action("cp in out")));
    assert!(failure_text.contains("received a corrupt input"), "{failure_text}");
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn unmatched_action_fails_after_queue_timeout() {
    // BuildBox has no queue to be stuck in, so executions go to a socket that never answers.
    let (farm, unresponsive_listener) = (FarmFixture::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let proxy = farm.start_proxy(
        "",
        &format!("location ~ /Execute$ {{ grpc_pass {}; }}", unresponsive_listener.local_addr().unwrap()),
    );
    let mut client = RemoteClientFixture::new(&proxy.get_url(), RemoteMode::Execute);
    client.get_settings_mut().queue_timeout = Duration::from_secs(1);
    let action = Action { platform: [("npu".into(), "ascend950".into())].into(), ..create_shell_action("echo x >out") };
    assert_eq!(
        get_failure_text(&client.run(&action)),
        "no worker matched `npu=ascend950` within `queue_timeout` (1 s)"
    );
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn interrupt_cancels_remote_operation() {
    let (farm, context) = (FarmFixture::new(), TestContext::new());
    let proxy = farm.start_proxy("", "");
    let mut client = RemoteClientFixture::new(&proxy.get_url(), RemoteMode::Execute);
    let cancel = client.options.cancel_flag.clone();
    std::thread::scope(|scope| {
        let build =
            scope.spawn(|| client.run(&create_traced_action(&context, &format!("echo $$ >$T/pid; {BLOCKING_SCRIPT}"))));
        wait_for_action_start(&context);
        cancel.store(true, Ordering::SeqCst);
        assert_eq!(build.join().unwrap()[FIRST_ACTION].status, ActionStatus::Skipped);
    });
    wait_until("the call is logged", || proxy.count_calls("/CancelOperation") == 1);
    let command_line = format!("/proc/{}/cmdline", context.read("pid").trim());
    wait_until("the action ends", || std::fs::read(&command_line).unwrap_or_default().is_empty());
}
