//! Parts of the Remote Execution API that other servers use and BuildBox does not.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::rpc::Status;
use omni_exec::ActionStatus;
use omni_exec::remote::RemoteMode;
use prost::Message;

use super::fake_server::FakeServer;
use super::{FIRST_ACTION, RemoteClientFixture, create_shell_action, get_failure_text, read_output_text, with_input};
use crate::common::CommandOutput;

const INVALID_ARGUMENT: i32 = 3;
const NOT_FOUND: i32 = 5;
const UNAVAILABLE: i32 = 14;

/// A cache in memory, which rejects every execution.
#[derive(Default)]
struct ServerState {
    blobs: HashMap<String, Vec<u8>>,
    results: HashMap<String, api::ActionResult>,
    max_blob_bytes: i64,
    /// The number of next `BatchReadBlobs` calls in which each blob has the status `UNAVAILABLE`.
    failing_read_count: u32,
    executed_command: Option<api::Command>,
}

impl ServerState {
    fn start(self) -> (FakeServer, Arc<Mutex<Self>>) {
        let state = Arc::new(Mutex::new(self));
        let shared_state = state.clone();
        let handler = move |method: &str, request: &[u8]| shared_state.lock().unwrap().handle_call(method, request);
        (FakeServer::start(Arc::new(handler)), state)
    }

    fn decode_blob<T: Message + Default>(&self, digest: Option<api::Digest>) -> T {
        T::decode(&*self.blobs[&digest.unwrap().hash]).unwrap()
    }

    fn handle_call(&mut self, method: &str, request: &[u8]) -> Result<Vec<u8>, i32> {
        let sha256 = api::digest_function::Value::Sha256.into();
        Ok(match method {
            "GetCapabilities" => api::ServerCapabilities {
                cache_capabilities: Some(api::CacheCapabilities {
                    digest_functions: vec![sha256],
                    max_cas_blob_size_bytes: self.max_blob_bytes,
                    ..Default::default()
                }),
                execution_capabilities: Some(api::ExecutionCapabilities {
                    digest_function: sha256,
                    exec_enabled: true,
                    ..Default::default()
                }),
                ..Default::default()
            }
            .encode_to_vec(),
            "FindMissingBlobs" => {
                let mut digests = api::FindMissingBlobsRequest::decode(request).unwrap().blob_digests;
                digests.retain(|digest| !self.blobs.contains_key(&digest.hash));
                api::FindMissingBlobsResponse { missing_blob_digests: digests }.encode_to_vec()
            }
            "BatchUpdateBlobs" => {
                let uploads = api::BatchUpdateBlobsRequest::decode(request).unwrap().requests;
                self.blobs.extend(uploads.into_iter().map(|upload| (upload.digest.unwrap().hash, upload.data)));
                Vec::new()
            }
            "BatchReadBlobs" => {
                let code = if self.failing_read_count > 0 { UNAVAILABLE } else { 0 };
                self.failing_read_count = self.failing_read_count.saturating_sub(1);
                let read_blob = |digest: api::Digest| api::batch_read_blobs_response::Response {
                    data: if code == 0 { self.blobs[&digest.hash].clone() } else { Vec::new() },
                    digest: Some(digest),
                    status: Some(Status { code, ..Default::default() }),
                    compressor: 0,
                };
                let digests = api::BatchReadBlobsRequest::decode(request).unwrap().digests;
                api::BatchReadBlobsResponse { responses: digests.into_iter().map(read_blob).collect() }.encode_to_vec()
            }
            "UpdateActionResult" => {
                let update = api::UpdateActionResultRequest::decode(request).unwrap();
                self.results.insert(update.action_digest.unwrap().hash, update.action_result.unwrap());
                Vec::new()
            }
            "GetActionResult" => {
                let digest = api::GetActionResultRequest::decode(request).unwrap().action_digest.unwrap();
                self.results.get(&digest.hash).ok_or(NOT_FOUND)?.encode_to_vec()
            }
            "Execute" => {
                let action: api::Action = self.decode_blob(api::ExecuteRequest::decode(request).unwrap().action_digest);
                self.executed_command = Some(self.decode_blob(action.command_digest));
                return Err(INVALID_ARGUMENT);
            }
            _ => return Err(INVALID_ARGUMENT),
        })
    }
}

#[test]
fn transient_status_of_a_batch_read_is_retried() {
    let (server, state) = ServerState::default().start();
    let action = create_shell_action("echo x >out");
    RemoteClientFixture::new(&server.url, RemoteMode::Upload).run(&action);
    state.lock().unwrap().failing_read_count = 1;

    let mut client = RemoteClientFixture::new(&server.url, RemoteMode::Read);
    let run = client.run(&action);
    assert_eq!(read_output_text(&run, FIRST_ACTION), "x\n");
    assert_ne!(run[FIRST_ACTION].status, ActionStatus::Executed);
    assert_eq!((state.lock().unwrap().failing_read_count, client.warnings.0), (0, Vec::new()));
}

#[test]
fn blob_above_the_server_limit_is_not_uploaded() {
    let (server, state) = ServerState { max_blob_bytes: 5000, ..Default::default() }.start();
    let limit_text = "a file of 5001 bytes exceeds the server's `max_cas_blob_size_bytes`, 5000";
    let mut client = RemoteClientFixture::new(&server.url, RemoteMode::Upload);
    let actions = [5001, 5000].map(|size| create_shell_action(&format!("head -c {size} /dev/zero >out")));
    assert_eq!(client.try_run(&actions).unwrap().count_actions().executed_count, 2);
    client.assert_single_warning(limit_text);
    assert_eq!(state.lock().unwrap().results.len(), 1);

    let input = omni_exec::ActionInput::from_text("x".repeat(5001));
    let action = with_input(create_shell_action("cp in out"), "in", input);
    let failure_text = get_failure_text(&RemoteClientFixture::new(&server.url, RemoteMode::Execute).run(&action));
    assert!(failure_text.starts_with(limit_text), "{failure_text}");
    assert_eq!(state.lock().unwrap().blobs.values().map(Vec::len).max(), Some(5000));
}

#[test]
fn command_exports_a_path_on_a_worker_without_environment() {
    let (server, state) = ServerState::default().start();
    let mut client = RemoteClientFixture::new(&server.url, RemoteMode::Execute);
    client.get_settings_mut().environment.insert("OMNI_PACK_HOME".into(), "/srv/omni".into());
    client.run(&create_shell_action("echo x >out"));
    let command = state.lock().unwrap().executed_command.take().unwrap();
    let variables = command.environment_variables.iter().map(|variable| (&*variable.name, &*variable.value));
    assert_eq!(Vec::from_iter(variables), [("OMNI_PACK_HOME", "/srv/omni")]);

    let script = command.arguments[2].split_once("omni-pack").unwrap().0.to_owned() + "printenv PATH";
    for shell in ["/bin/sh", "/bin/bash"] {
        let path =
            CommandOutput::capture(Command::new(shell).args(["-c", &script]).env_clear()).assert_success().stdout;
        let directories: Vec<&str> = path.trim().split(':').collect();
        assert!(
            directories.contains(&"/usr/local/bin") && directories.iter().all(|name| name.starts_with('/')),
            "{path}"
        );
    }
    let mut worker_shell = Command::new("/bin/sh");
    let path = CommandOutput::capture(worker_shell.args(["-c", &script]).env("PATH", "/opt/bin")).stdout;
    assert!(path.starts_with("/opt/bin:"), "{path}");
}
