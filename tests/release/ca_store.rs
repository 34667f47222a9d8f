//! HTTP clients on a machine without CA certificates.

use super::fixture::RepositoryFixture;
use crate::common::CommandOutput;

#[test]
fn only_https_needs_a_ca_store() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable").assert_success();
    let server_process = fixture.serve();
    let install = |url: &str| {
        let mut command =
            fixture.context.create_command(&format!("install {url} --channel stable --install-path node"));
        CommandOutput::capture(
            command.env("SSL_CERT_FILE", "/dev/null").env("SSL_CERT_DIR", fixture.context.resolve_path("absent")),
        )
    };
    install(&server_process.url).assert_success().assert_stdout_contains("Installed acme 1.0.0");
    install(&server_process.url.replace("http:", "https:")).assert_failure().assert_stderr_contains("CA certificates");
}

#[test]
fn an_s3_endpoint_over_http_needs_no_ca_store() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable").assert_success();
    // `serve` is not S3: its 404 shows that the client was created and sent a request.
    let server_process = fixture.serve();
    let mut command = fixture.create_command("refresh --repo s3://bucket");
    command
        .env("AWS_ENDPOINT_URL", &server_process.url)
        .env("AWS_ACCESS_KEY_ID", "id")
        .env("AWS_SECRET_ACCESS_KEY", "secret");
    command.env("SSL_CERT_FILE", "/dev/null").env("SSL_CERT_DIR", fixture.context.resolve_path("absent"));
    CommandOutput::capture(&mut command)
        .assert_failure()
        .assert_output_excludes("CA certificates")
        .assert_stderr_contains("has no `repository.json`");
}
