//! Downloads from servers and proxies that behave as HTTP allows.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use omni_core::digest::Digest;
use omni_package::download::DownloadRequest;

use super::fixture::RepositoryFixture;
use crate::common::CommandOutput;

const BODY: &str = "0123456789";

/// The request line and headers of each request.
type RequestLog = Arc<Mutex<Vec<String>>>;

/// `create_response` maps a request's index and head to a status line's end with headers, and a body.
fn start_server(create_response: impl Fn(usize, &str) -> (String, String) + Send + 'static) -> (String, RequestLog) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, requests) = (format!("http://{}", listener.local_addr().unwrap()), RequestLog::default());
    let log = requests.clone();
    std::thread::spawn(move || {
        for (index, mut stream) in listener.incoming().map(Result::unwrap).enumerate() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let request = Vec::from_iter(lines).join("\n");
            let (head, body) = create_response(index, &request);
            log.lock().unwrap().push(request);
            write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok();
        }
    });
    (url, requests)
}

fn download_text(url: &str, sha256: Option<Digest>) -> anyhow::Result<String> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("file");
    DownloadRequest { url, sha256, ..Default::default() }.save_to(&path, &mut |_, _| ())?;
    Ok(std::fs::read_to_string(path)?)
}

#[test]
fn a_short_range_is_continued_and_never_taken_for_the_file() {
    for (total, expected_request_count) in [("10", 3), ("*", 4)] {
        let (url, requests) = start_server(move |_, request| {
            let range = request.lines().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-'));
            let start: usize = range.map_or(0, |start| start.parse().unwrap());
            let end = BODY.len().min(start + 4);
            if start == end {
                return ("416 ".into(), String::new());
            }
            (format!("206 \r\nContent-Range: bytes {start}-{}/{total}", end - 1), BODY[start..end].into())
        });
        assert_eq!(download_text(&url, Some(Digest::from_bytes(BODY))).unwrap(), BODY);
        assert_eq!(requests.lock().unwrap().len(), expected_request_count);
        let error = download_text(&url, None).unwrap_err();
        assert!(format!("{error:#}").contains("only the first 4 bytes"), "{error:#}");
    }
}

#[test]
fn transient_statuses_are_retried_more_than_five_times() {
    let statuses = ["503 ", "429 \r\nRetry-After: 0", "408 ", "502 ", "503 \r\nRetry-After: soon", "200 "];
    let (url, requests) = start_server(move |index, _| (statuses[index].into(), BODY.into()));
    assert_eq!(download_text(&url, None).unwrap(), BODY);
    assert_eq!(requests.lock().unwrap().len(), statuses.len());
}

#[test]
fn a_permanent_status_or_a_long_retry_after_ends_the_download() {
    for (head, expected) in [
        ("501 ", "501"),
        ("503 \r\nRetry-After: 86400", "`Retry-After` is 86400 s"),
        ("429 \r\nRetry-After: Fri, 01 Jan 2100 00:00:00 GMT", "above the limit of 600 s"),
    ] {
        let (url, requests) = start_server(move |_, _| (head.into(), String::new()));
        let error = download_text(&url, None).unwrap_err();
        assert!(format!("{error:#}").contains(expected), "{error:#}");
        assert_eq!(requests.lock().unwrap().len(), 1);
    }
}

#[test]
fn a_proxy_is_asked_to_revalidate_indexes() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    let (server_process, root) = (fixture.serve(), fixture.context.resolve_path("repo"));
    let prefix = format!("{}/", server_process.url);
    let (proxy_url, requests) = start_server(move |_, request| {
        let path = request.split(' ').nth(1).unwrap().strip_prefix(&prefix).unwrap();
        ("200 ".into(), std::fs::read_to_string(root.join(path)).unwrap())
    });
    let mut command = fixture.create_command(&format!("list --repo {}", server_process.url));
    command.env_remove("no_proxy").env_remove("NO_PROXY").env("http_proxy", &proxy_url).env("HTTP_PROXY", &proxy_url);
    CommandOutput::capture(&mut command).assert_success().assert_stdout_contains("latest 1.0.0");
    let requests = requests.lock().unwrap();
    assert_eq!(
        requests.iter().filter(|request| request.contains("cache-control: no-cache")).count(),
        2,
        "{requests:?}"
    );
}
