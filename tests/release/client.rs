//! `install` from a repository.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::fixture::{RepositoryFixture, create_build, generate_random_bytes};

#[test]
fn a_node_gets_its_own_package_by_channel_or_version() {
    let fixture = RepositoryFixture::new();
    for version in ["1.0.0+local.1", "1.1.0"] {
        let for_950 = create_build(version).with_edit(|build| build.identity_mut().socs = vec!["ascend950".into()]);
        fixture
            .publish(&[fixture.create_package(&create_build(version)), fixture.create_package(&for_950)], "stable")
            .assert_success();
    }
    let server_process = fixture.serve();
    for source in [&server_process.url, fixture.get_repository()] {
        let node = fixture.create_node();
        assert_eq!(node.install_and_get_version(source, "--channel stable --soc ascend950"), "1.1.0");
        assert_eq!(node.read_version_field("soc").unwrap(), "ascend950");
        assert_eq!(node.install_and_get_version(source, "--version 1.0.0+local.1"), "1.0.0+local.1");
        assert_eq!(node.read_version_field("soc").unwrap(), "ascend910b");
        node.install(source, "--channel stabel").assert_failure().assert_stderr_contains("did you mean `stable`?");
        node.install(source, "--version 3.0.0").assert_failure().assert_stderr_contains("offers version 3.0.0");
        node.install(source, "--channel stable --soc ascend310p").assert_failure().assert_stderr_contains("ascend310p");
    }
    fixture
        .create_node()
        .install(fixture.get_repository(), "")
        .assert_exit_code(2)
        .assert_stderr_contains("`--channel` (stable)");
    fixture
        .create_node()
        .install(&format!("{}/other", server_process.url), "--channel stable")
        .assert_failure()
        .assert_stderr_contains("is not a repository");
}

#[test]
fn an_altered_older_frozen_or_foreign_index_is_refused() {
    let fixture = RepositoryFixture::new();
    let (node, path) = (fixture.create_node(), "repo/channels/stable.json");
    fixture.publish_version("1.0.0", "stable");
    let older = fixture.context.read(path);
    fixture.publish_version("1.1.0", "stable");
    fixture.publish_version("1.2.0", "nightly");
    let current = fixture.context.read(path);
    let refused = |reason: &str| {
        drop(node.install(fixture.get_repository(), "--channel stable").assert_failure().assert_stderr_contains(reason))
    };
    assert_eq!(node.install_and_get_version(fixture.get_repository(), "--channel stable"), "1.1.0");

    fixture.context.write(path, current.replace("\\\"serial\\\":2", "\\\"serial\\\":3"));
    refused("this is not what the key");
    fixture.context.write(path, &older);
    refused("is older than 2");
    fixture.run("refresh --channel stable").assert_failure().assert_stderr_contains("is older than 2");
    fixture.context.write(path, fixture.context.read("repo/channels/nightly.json"));
    refused("it is the index of the channel \"nightly\"");
    fixture.context.write(path, &current);
    fixture.edit_index("stable", |index| index["format"] = json!(2));
    refused("has format 2");
    RepositoryFixture::new()
        .create_node()
        .install(fixture.get_repository(), "--channel nightly")
        .assert_failure()
        .assert_stderr_contains("which is not trusted");

    fixture.context.write(path, &current);
    fixture.edit_index("stable", |index| index["expires"] = json!("2020-01-01T00:00:00Z"));
    refused("expired at 2020-01-01");
    node.install(fixture.get_repository(), "--version 1.1.0").assert_failure().assert_stderr_contains("expired");
    assert_eq!(node.install_and_get_version(fixture.get_repository(), "--version 1.2.0"), "1.2.0");
    fixture.run("refresh").assert_success();
    assert_eq!(node.install_and_get_version(fixture.get_repository(), "--channel stable"), "1.1.0");
}

#[test]
fn a_file_whose_digest_differs_from_the_index_is_refused() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    fixture.publish_version("1.1.0", "stable");
    let (node, server_process) = (fixture.create_node(), fixture.serve());
    for end in [".run", "release.json"] {
        fixture.context.copy_path(fixture.find_stored_file("1.0.0", end), fixture.find_stored_file("1.1.0", end));
        for source in [&server_process.url, fixture.get_repository()] {
            let outcome = node.install(source, "--channel stable").assert_failure();
            assert!(outcome.stderr.contains("SHA-256") || outcome.stderr.contains("larger"), "{}", outcome.stderr);
        }
    }
    assert_eq!(node.read_version_field("package_version"), None);
    fixture.edit_index("stable", |index| index["releases"][0]["release"]["path"] = json!("releases/1.1.0/../../x"));
    node.install(fixture.get_repository(), "--channel stable")
        .assert_failure()
        .assert_stderr_contains("is no file of 1.1.0");
}

enum Answer {
    /// Ends the connection after this many bytes of the body.
    Cut(usize),
    Status(&'static str),
}

/// A web server for the repository that answers the first requests for a package badly. Gives its URL, and the offset
/// that each request for a package asked for.
fn start_unreliable_server(fixture: &RepositoryFixture, script: Vec<Answer>) -> (String, Arc<Mutex<Vec<usize>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, root) = (format!("http://{}", listener.local_addr().unwrap()), fixture.context.resolve_path("repo"));
    let (offsets, mut script) = (Arc::new(Mutex::new(Vec::new())), script.into_iter());
    let log = offsets.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let path = &head[0].split(' ').nth(1).unwrap()[1..];
            let range = head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-'));
            let (from, bytes) =
                (range.map_or(0, |from| from.parse().unwrap()), std::fs::read(root.join(path)).unwrap());
            let mut response = None;
            if path.ends_with(".run") {
                log.lock().unwrap().push(from);
                response = script.next();
            }
            let (status, end) = match response {
                Some(Answer::Status(status)) => (status, from),
                Some(Answer::Cut(length)) => ("206 Partial Content", from + length),
                None => ("206 Partial Content", bytes.len()),
            };
            let (size, range) = (bytes.len() - from, format!("{from}-{}/{}", bytes.len() - 1, bytes.len()));
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {size}\r\nContent-Range: bytes {range}\r\n");
            stream.write_all(&[head.as_bytes(), b"Connection: close\r\n\r\n", &bytes[from..end]].concat()).ok();
        }
    });
    (url, offsets)
}

#[test]
fn a_download_retries_and_resumes_across_runs() {
    let fixture = RepositoryFixture::new();
    fixture
        .publish(
            &[fixture.create_package(
                &create_build("1.0.0").with_edit(|build| build.trailing_bytes = generate_random_bytes("", 100_000)),
            )],
            "stable",
        )
        .assert_success();
    let script = [Answer::Cut(1000), Answer::Status("503 Busy"), Answer::Cut(2000), Answer::Status("403 Forbidden")];
    let ((url, offsets), node) = (start_unreliable_server(&fixture, script.into()), fixture.create_node());
    node.install(&url, "--channel stable").assert_failure().assert_stderr_contains("403");
    let stale_download =
        std::fs::File::create(node.context.get_cache_directory().join("downloads-v1/other.part")).unwrap();
    stale_download.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(node.install_and_get_version(&url, "--channel stable"), "1.0.0");
    assert_eq!(*offsets.lock().unwrap(), [0, 1000, 1000, 3000, 3000]);
    assert!(
        crate::package::fixture::snapshot_directory(&node.context.get_cache_directory().join("downloads-v1"))
            .is_empty()
    );
}
