//! `toolchain install`, against a server on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use omni_core::digest::Digest;

use super::*;

/// The server's response to one request.
#[derive(Clone, Copy)]
enum DownloadResponse {
    Complete,
    /// Declares the full `Content-Length`, and closes the connection after 100 bytes.
    Truncated,
    IgnoresRange,
    Status(u16),
}

/// Serves `body` with each of `replies` in turn. Returns its URL, and `<path> <offset>` of each request.
fn serve_responses(body: Vec<u8>, replies: &'static [DownloadResponse]) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, requests) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<String>>>::default());
    let request_log = requests.clone();
    std::thread::spawn(move || {
        for (reply, stream) in replies.iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            let header_lines: Vec<String> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let offset = header_lines
                .iter()
                .find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok())
                .unwrap_or(0);
            request_log.lock().unwrap().push(format!("{} {offset}", header_lines[0].split(' ').nth(1).unwrap()));
            let (status, response_body) = match reply {
                DownloadResponse::Status(status) => (*status, &[][..]),
                DownloadResponse::Complete | DownloadResponse::Truncated if offset > 0 => (206, &body[offset..]),
                _ => (200, &body[..]),
            };
            let range = format!("Content-Range: bytes {offset}-{}/{}", body.len() - 1, body.len());
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nConnection: close\r\n{range}\r\nContent-Length: {}\r\n\r\n",
                response_body.len()
            )
            .unwrap();
            stream
                .write_all(if matches!(reply, DownloadResponse::Truncated) {
                    &response_body[..100]
                } else {
                    response_body
                })
                .unwrap();
        }
    });
    (url, requests)
}

/// An installer that takes only the documented arguments.
fn create_fake_installer(release: &str) -> Vec<u8> {
    let (make_script, parts_directory) =
        (get_repository_path("tests/cann/fakes/make.sh"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("fakes"));
    let script = format!(
        "[ \"$2 $3 $4\" = '--full --force --quiet' ] || exit 2\nPARTS={parts_directory:?} {make_script:?} \
         \"${{1#--install-path=}}\" {release}\n"
    );
    (script + &"#".repeat(400)).into_bytes()
}

fn create_zip_archive(installer: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in [("toolkit.run.cms", &b"signature"[..]), ("toolkit.run", installer)] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Pins `url` for a release of the workspace's own, so that no test can reach a real one.
fn pin_download(fixture: &ToolkitFixture, url: &str, body: &[u8]) {
    let (arch, digest) = (Arch::HOST, Digest::from_bytes(body));
    let release = "[cann.\"9.7.0\"]\ncompiler_version = \"9.7.0\"\nsocs = []\n";
    fixture.write(
        "toolchains/own.toml",
        format!("{release}download.{arch} = {{ url = \"{url}/a/toolkit.zip\", sha256 = \"{digest}\" }}\n"),
    );
    fixture.add_operator("AddOne", "");
}

const INSTALL_COMMAND: &str = "toolchain install 9.7 --accept-licence";

#[test]
fn interrupted_download_resumes_and_toolkit_builds() {
    let (fixture, body) = (ToolkitFixture::new(&[]), create_zip_archive(&create_fake_installer("9.7.0")));
    let (url, requests) = serve_responses(
        body.clone(),
        &[
            DownloadResponse::Truncated,
            DownloadResponse::Status(503),
            DownloadResponse::Truncated,
            DownloadResponse::Status(403),
            DownloadResponse::Complete,
        ],
    );
    pin_download(&fixture, &url, &body);
    fixture.run("toolchain install 9.7").assert_failure().assert_stderr_contains("--accept-licence");
    assert!(requests.lock().unwrap().is_empty());
    fixture.run(INSTALL_COMMAND).assert_failure().assert_stderr_contains("403");
    fixture
        .run(&format!("{INSTALL_COMMAND} --mirror {url}/b/"))
        .assert_success()
        .assert_stderr_contains("CANN 9.7.0 in");
    let expected_requests =
        ["/a/toolkit.zip 0", "/a/toolkit.zip 100", "/a/toolkit.zip 100", "/a/toolkit.zip 200", "/b/toolkit.zip 200"];
    assert_eq!(*requests.lock().unwrap(), expected_requests);
    fixture.run(INSTALL_COMMAND).assert_success().assert_stderr_contains("installed already");
    fixture.run("build --cann 9.7 --soc ascend950").assert_success();
}

#[test]
fn download_restarts_if_server_ignores_range() {
    let (fixture, body) = (ToolkitFixture::new(&[]), create_fake_installer("9.7.0"));
    pin_download(
        &fixture,
        &serve_responses(body.clone(), &[DownloadResponse::Truncated, DownloadResponse::IgnoresRange]).0,
        &body,
    );
    fixture.run(INSTALL_COMMAND).assert_success();
}

#[test]
fn installer_with_wrong_digest_is_never_run() {
    let (fixture, body) = (ToolkitFixture::new(&[]), create_fake_installer("9.7.0"));
    let (url, _) = serve_responses(body.clone(), &[DownloadResponse::Complete]);
    pin_download(&fixture, &url.replace("//", "//me:secret@"), b"the real one");
    fixture
        .run(INSTALL_COMMAND)
        .assert_failure()
        .assert_stderr_contains("its SHA-256 is")
        .assert_output_excludes("secret");
    fixture.write("local.run", &body);
    fixture
        .run(&format!("{INSTALL_COMMAND} --from local.run"))
        .assert_failure()
        .assert_stderr_contains("has the SHA-256");
    fixture.run("toolchain list").assert_success().assert_stdout_contains("No CANN toolkit");
    fixture
        .run(&format!("{INSTALL_COMMAND} --from local.run --sha256 {}", Digest::from_bytes(&body)))
        .assert_success()
        .assert_stdout_contains("CANN 9.7.0 in");
}

#[test]
fn failed_install_removes_prefix_directory() {
    let fixture = ToolkitFixture::new(&[]);
    for (body, message) in [
        (b"exit 3".to_vec(), "the installer failed"),
        (b"true".to_vec(), "left no toolkit"),
        (create_fake_installer("9.0.0"), "holds CANN 9.0.0"),
    ] {
        fixture.write("local.run", &body);
        fixture
            .run(&format!("{INSTALL_COMMAND} --from local.run --sha256 {}", Digest::from_bytes(&body)))
            .assert_failure()
            .assert_stderr_contains(message);
        assert!(!fixture.get_home_path("toolkits/9.7").exists());
    }
}
