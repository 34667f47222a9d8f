//! Addresses, TLS and credentials, through the binary.

use super::farm::FarmFixture;
use super::faults::start_disconnecting_server;
use crate::common::{CommandOutput, TestContext};

const SECRET: &str = "s3cr3t-t0k3n";

/// A workspace whose build is in the local cache, and so has results to upload.
fn create_built_workspace() -> TestContext {
    let context = TestContext::new();
    context.run("init").assert_success();
    context.run("build --cann 8.1 --soc ascend950").assert_success();
    context
}

fn run_upload_build(context: &TestContext, url: &str) -> CommandOutput {
    context
        .run(&format!("build --cann 8.1 --soc ascend950 --remote-upload --remote-cache {url}"))
        .assert_output_excludes(SECRET)
}

fn write_credentials(context: &TestContext, url: &str, extra_lines: &str) {
    let text = format!("[\"{url}\"]\nheaders = {{ authorization = \"Bearer {SECRET}\" }}\n{extra_lines}\n");
    context.write(context.get_home_directory().join("credentials.toml"), text);
}

#[test]
fn configuration_errors_omit_secrets() {
    let (context, url) = (create_built_workspace(), start_disconnecting_server());
    run_upload_build(&context, "127.0.0.1").assert_exit_code(2).assert_stderr_contains("expected `grpcs://HOST:PORT`");
    run_upload_build(&context, &url.replace("//", &format!("//me:{SECRET}@")))
        .assert_exit_code(2)
        .assert_stderr_contains("credentials.toml");
    context
        .run("build --soc ascend950 --remote-upload")
        .assert_exit_code(2)
        .assert_stderr_contains("needs `--remote-cache URL`");
    context
        .run(&format!("build --soc ascend950 --remote {url} --remote-cache {url}/other"))
        .assert_exit_code(2)
        .assert_stderr_contains("not both");

    write_credentials(&context, &url, "");
    run_upload_build(&context, &url)
        .assert_failure()
        .assert_stderr_contains("anyone on the network could read the headers");
    for invalid_line in [format!("token = \"{SECRET}\""), format!("clear_text = \"{SECRET}\""), SECRET.into()] {
        write_credentials(&context, &url, &invalid_line);
        run_upload_build(&context, &url)
            .assert_failure()
            .assert_stderr_contains("credentials.toml` has an error on line 3");
    }
    write_credentials(&context, &url, &format!("ca = {SECRET}"));
    run_upload_build(&context, &url).assert_failure().assert_stderr_contains("line 3: string values must be quoted");

    context.write("omni-pack.toml", context.read("omni-pack.toml") + "[remote]\ncache = \"https://127.0.0.1\"\n");
    context
        .run("check")
        .assert_failure()
        .assert_stderr_contains("omni-pack.toml")
        .assert_stderr_contains("expected `grpcs://HOST:PORT`");
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn headers_are_sent_only_to_configured_endpoint() {
    let (farm, context) = (FarmFixture::new(), create_built_workspace());
    let (configured_proxy, other_proxy) = (farm.start_proxy("", ""), farm.start_proxy("", ""));
    write_credentials(&context, &configured_proxy.get_url(), "clear_text = true");
    run_upload_build(&context, &other_proxy.get_url()).assert_success().assert_output_excludes("warning");
    run_upload_build(&context, &configured_proxy.get_url()).assert_success().assert_output_excludes("warning");
    assert!(other_proxy.count_calls("/GetCapabilities") == 1 && other_proxy.count_calls(SECRET) == 0);
    assert!(configured_proxy.count_calls(SECRET) > 1 && configured_proxy.count_calls(" -") == 0);
}

#[test]
#[ignore = "needs buildbox-casd, nginx and openssl"]
fn mutual_tls_verifies_server_and_client() {
    let (farm, context) = (FarmFixture::new(), create_built_workspace());
    for name in ["server", "client"] {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        CommandOutput::capture(
            context
                .create_program_command("openssl")
                .args(line.split_whitespace())
                .current_dir(context.get_home_directory()),
        )
        .assert_success();
    }
    let home = context.get_home_directory().display().to_string();
    let rules = format!(
        "ssl_certificate {home}/server.pem; ssl_certificate_key {home}/server.key;
         ssl_client_certificate {home}/client.pem; ssl_verify_client on;
         if ($http_authorization != 'Bearer {SECRET}') {{ return 401; }}"
    );
    let proxy = farm.start_proxy("ssl", &rules);
    let url = proxy.get_url().replace("grpc:", "grpcs:");
    let identity = "certificate = \"client.pem\"\nkey = \"client.key\"";

    write_credentials(&context, &url, identity);
    run_upload_build(&context, &url)
        .assert_success()
        .assert_stderr_contains("continuing without the remote cache")
        .assert_stderr_contains("certificate");
    assert_eq!(proxy.count_calls(SECRET), 0);

    context.write(
        context.get_home_directory().join("credentials.toml"),
        format!("[\"{url}\"]\nca = \"server.pem\"\n{identity}"),
    );
    run_upload_build(&context, &url).assert_success().assert_stderr_contains("access denied");

    write_credentials(&context, &url, &format!("ca = \"credentials.toml\"\n{identity}"));
    run_upload_build(&context, &url).assert_failure().assert_stderr_contains("`credentials.toml` is not a PEM file");

    write_credentials(&context, &url, &format!("ca = \"server.pem\"\n{identity}"));
    // Add a byte-order mark and CRLF line endings, as Notepad does.
    for name in ["credentials.toml", "client.key", "client.pem", "server.pem"] {
        let path = context.get_home_directory().join(name);
        context.write(&path, format!("\u{feff}{}", context.read(&path).replace('\n', "\r\n")));
    }
    run_upload_build(&context, &url).assert_success().assert_output_excludes("warning");
    assert!(proxy.count_calls("/UpdateActionResult") > 10);
}
