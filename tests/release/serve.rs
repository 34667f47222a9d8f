//! `serve`, and its page.

use std::io::{Read, Write};

use serde_json::json;

use super::fixture::{RepositoryFixture, create_build, create_http_client, find_ci_tool, generate_random_bytes};
use crate::common::{CommandOutput, get_repository_path};

const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\"></td><script>document.title='ran'</script>\u{1b}[1m";

/// A repository with markup wherever a record or a publisher gives text.
pub fn create_fixture_with_markup() -> RepositoryFixture {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("0.9.0", "stable");
    fixture.run(&format!("yank 0.9.0 --reason {}", shlex::try_quote(MARKUP).unwrap())).assert_success();
    let package = fixture.create_package(&create_build("1.0.0"));
    fixture.write_record(&package, |record| {
        record["device"]["chip"] = json!(MARKUP);
        let mut other = record["operators"][0].clone();
        (other["op_type"], other["waiver"], other["passed"]) = (json!(MARKUP), json!(MARKUP), json!(0));
        (other["cases"][0]["name"], other["not_run"]) = (json!(MARKUP), json!([MARKUP]));
        record["operators"].as_array_mut().unwrap().push(other);
    });
    fixture.publish(&[package], "stable").assert_success();
    fixture
}

#[test]
fn it_serves_ranges_of_the_repository_and_nothing_else() {
    let fixture = RepositoryFixture::new();
    fixture.run("serve --listen 0").assert_failure().assert_stderr_contains("is not a repository");
    fixture.publish_version("1.0.0", "stable");
    fixture.context.write("repo/private.json", "{}");
    let server_process = fixture.serve();
    assert!(server_process.url.starts_with("http://127.0.0.1:"));
    let package = fixture.find_stored_file("1.0.0", ".run");
    let url = format!(
        "{}/{}",
        server_process.url,
        package.strip_prefix(fixture.context.resolve_path("repo")).unwrap().display()
    );

    let part = create_http_client().get(&url).header("Range", "bytes=100-199").send().unwrap();
    assert_eq!(part.status(), 206);
    assert_eq!(part.bytes().unwrap(), std::fs::read(&package).unwrap()[100..200]);
    assert_eq!(create_http_client().get(&url).header("Range", "bytes=99999999-").send().unwrap().status(), 416);
    for request in [
        create_http_client().put(&url).body("other"),
        create_http_client().delete(&url),
        create_http_client().post(&server_process.url),
    ] {
        assert_eq!(request.send().unwrap().status(), 405);
    }
    for path in
        ["private.json", ".lock", "releases/", "channels/../private.json", "channels/%2e%2e/private.json", "../x"]
    {
        let mut stream = std::net::TcpStream::connect(server_process.url.trim_start_matches("http://")).unwrap();
        write!(stream, "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.contains(" 404 "), "{path}: {response}");
    }
}

#[test]
fn one_connection_carries_whole_files_and_parts_of_any_size() {
    let fixture = RepositoryFixture::new();
    fixture
        .publish(
            &[fixture.create_package(
                &create_build("1.0.0").with_edit(|build| build.trailing_bytes = generate_random_bytes("", 3_000_000)),
            )],
            "stable",
        )
        .assert_success();
    let (server_process, client) = (fixture.serve(), create_http_client());
    for file in [".run", "release.json", ".run"].map(|end| fixture.find_stored_file("1.0.0", end)) {
        let url = format!(
            "{}/{}",
            server_process.url,
            file.strip_prefix(fixture.context.resolve_path("repo")).unwrap().display()
        );
        let bytes = std::fs::read(file).unwrap();
        let size = bytes.len();
        assert_eq!(client.head(&url).send().unwrap().headers()["content-length"], size.to_string());
        for (range, status, part) in [
            ("bytes=7-".into(), 206, 7..size),
            ("bytes=-9".into(), 206, size - 9..size),
            (format!("bytes=5-{}", u64::MAX), 206, 5..size),
            (format!("bytes={size}-"), 416, 0..0),
            ("bytes=0-1,4-5".into(), 200, 0..size),
            ("lines=1-2".into(), 200, 0..size),
        ] {
            let response = client.get(&url).header("Range", &range).send().unwrap();
            assert_eq!(response.status(), status, "{range}");
            assert!(response.bytes().unwrap() == bytes[part], "{range}");
        }
    }
}

#[test]
fn the_etag_changes_with_each_index_update() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    let server_process = fixture.serve();
    let get = || create_http_client().get(format!("{}/channels/stable.json", server_process.url));
    let tag = get().send().unwrap().headers()["etag"].clone();
    let statuses = || {
        let requests =
            [get().header("If-None-Match", &tag), get().header("If-Range", &tag).header("Range", "bytes=9-")];
        requests.map(|send_request| send_request.send().unwrap().status())
    };
    assert_eq!(statuses(), [304, 206]);
    fixture.run("refresh").assert_success();
    assert_eq!(statuses(), [200, 200]);
}

#[test]
fn concurrent_downloads_all_complete() {
    let fixture = RepositoryFixture::new();
    fixture
        .publish(
            &[fixture.create_package(
                &create_build("1.0.0").with_edit(|build| build.trailing_bytes = generate_random_bytes("", 100_000)),
            )],
            "stable",
        )
        .assert_success();
    let (server_process, package) = (fixture.serve(), fixture.find_stored_file("1.0.0", ".run"));
    let path = package.strip_prefix(fixture.context.resolve_path("repo")).unwrap().display();
    let send_request = |_| {
        let mut stream = std::net::TcpStream::connect(server_process.url.trim_start_matches("http://")).unwrap();
        stream.write_all(format!("GET /{path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream
    };
    let expected = std::fs::read(&package).unwrap();
    for mut stream in (0..200).map(send_request).collect::<Vec<_>>() {
        let mut response = Vec::new();
        stream.read_to_end(&mut response).unwrap();
        assert!(response.ends_with(&expected));
    }
}

#[test]
fn the_page_follows_the_repository_and_keeps_text_as_text() {
    let fixture = create_fixture_with_markup();
    let server_process = fixture.serve();
    let page = |query: &str| create_http_client().get(format!("{}/{query}", server_process.url)).send().unwrap();
    let report = fixture.context.read(fixture.find_stored_file("1.0.0", "report.html"));
    for text in [page("").text().unwrap(), page("?version=0.9.0").text().unwrap(), report] {
        assert!(text.contains("&lt;img src=x") && !text.contains("<img") && !text.contains("<script>document"));
    }
    assert!(!page("?version=0.9.0").text().unwrap().contains("omni-pack install"));
    assert_eq!([page("?channel=other").status(), page("?version=x").status()], [404; 2]);
    fixture.edit_index("stable", |index| index["expires"] = json!("2020-01-01T00:00:00Z"));
    assert!(page("").text().unwrap().contains(">expired<"));
    fixture.context.replace_text("repo/channels/stable.json", "2020-01-01", "2120-01-01");
    assert!(page("").text().unwrap().contains("signature not confirmed"));
}

#[test]
#[ignore = "needs chromium and selenium"]
fn the_page_and_the_report_work_in_a_browser() {
    let fixture = create_fixture_with_markup();
    let server_process = fixture.serve();
    let mut browser = fixture.context.create_program_command(find_ci_tool("python3"));
    let command =
        CommandOutput::capture(browser.arg(get_repository_path("tests/release/browser.py")).arg(&server_process.url))
            .assert_success()
            .stdout;
    assert_eq!(command.trim(), format!("omni-pack install {} --channel stable", server_process.url));
}
