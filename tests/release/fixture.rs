//! A publisher with a release key and a repository, and made-up packages with made-up records.

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use omni_core::digest::Digest;
use omni_core::files::with_suffix;
use omni_core::home::UserDirectories;
use omni_package::{PackageFile, Signer};
use serde_json::{Value, json};

use crate::common::{CommandOutput, TestContext};
use crate::package::fixture::{PackageBuilder, quote_path};

pub struct RepositoryFixture {
    pub context: TestContext,
    /// The variables that every command gets.
    pub env: Vec<(&'static str, String)>,
}

pub fn create_build(version: &str) -> PackageBuilder {
    PackageBuilder::new("acme", version, &["Add"])
}

/// Bytes that do not compress.
pub fn generate_random_bytes(seed: &str, length: usize) -> Vec<u8> {
    (0..length.div_ceil(32)).flat_map(|block| Digest::from_bytes(format!("{seed} {block}")).0).collect()
}

impl RepositoryFixture {
    /// Its repository is the directory `repo`.
    pub fn new() -> Self {
        let context = TestContext::new();
        context.run("key generate release --no-passphrase").assert_success();
        let repository = context.resolve_path("repo").display().to_string();
        Self { context, env: vec![("OMNI_PACK_SIGNING_KEY", "release".into()), ("OMNI_PACK_REPOSITORY", repository)] }
    }

    pub fn get_repository(&self) -> &str {
        &self.env.iter().rfind(|(name, _)| *name == "OMNI_PACK_REPOSITORY").unwrap().1
    }

    /// Makes the directory a workspace with these `[channels]` tables.
    pub fn declare_channels(&self, channels: &str) {
        self.context
            .write("omni-pack.toml", format!("[package]\nvendor = \"acme\"\nversion = \"1.0.0\"\n{channels}\n"));
    }

    pub fn create_command(&self, line: &str) -> Command {
        let mut command = self.context.create_command(line);
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn run(&self, line: &str) -> CommandOutput {
        CommandOutput::capture(&mut self.create_command(line))
    }

    pub fn load_signer(&self) -> Signer {
        let home = UserDirectories {
            config: self.context.get_home_directory(),
            data: self.context.get_home_directory(),
            cache: self.context.get_home_directory(),
        };
        Signer::from_key_reference(&home, "release", || unreachable!()).unwrap()
    }

    /// A signed package whose record says that everything passed on an NPU.
    pub fn create_package(&self, build: &PackageBuilder) -> PathBuf {
        let package = build.build_package(&self.context);
        self.load_signer().sign_file(&package).unwrap();
        self.write_record(&package, |_| {});
        package
    }

    /// Writes and signs a package's record, after `change` has edited it.
    pub fn write_record(&self, package: &Path, change: impl FnOnce(&mut Value)) {
        let on = if PackageFile::open(package).unwrap().metadata.identity.emulated { "emulator" } else { "npu" };
        let operator = |op_type: String| {
            let binary = |name| json!({ "name": name, "sha256": Digest::from_bytes(name), "on": on });
            let outputs = json!([{ "name": "y", "rule": "exact", "used": 0.25 }]);
            json!({
                "name": "op", "op_type": op_type, "on": on, "passed": 1, "failed": 0, "not_run": [],
                "tolerance_used": 0.25, "tiling_keys_missed": [], "binaries": [binary("half"), binary("single")],
                "cases": [{ "name": "small", "seed": 0, "binary": "half", "outputs": outputs, "failures": [] }],
            })
        };
        let operators: Vec<Value> =
            PackageFile::open(package).unwrap().metadata.collect_op_types().into_iter().map(operator).collect();
        let mut record = json!({
            "format": 1, "package": "", "package_sha256": Digest::from_file(package).unwrap(), "on": on,
            "device": { "chip": "Ascend910B3" }, "seed": 0, "seeds": 1, "passed": operators.len(), "failed": 0,
            "operators": operators,
        });
        change(&mut record);
        let path = with_suffix(package, ".verification.json");
        self.context.write(&path, record.to_string());
        self.load_signer().sign_file(&path).unwrap();
    }

    pub fn format_publish_command(packages: &[PathBuf], channel: &str) -> String {
        format!("publish {} --channel {channel}", Vec::from_iter(packages.iter().map(quote_path)).join(" "))
    }

    pub fn publish(&self, packages: &[PathBuf], channel: &str) -> CommandOutput {
        self.run(&Self::format_publish_command(packages, channel))
    }

    /// Publishes one package as `version`.
    #[track_caller]
    pub fn publish_version(&self, version: &str, channel: &str) -> CommandOutput {
        self.publish(&[self.create_package(&create_build(version))], channel).assert_success()
    }

    /// The versions that a channel names, highest first.
    pub fn list_versions(&self, channel: &str) -> Vec<String> {
        let refreshed = self.run(&format!("refresh --channel {channel} --json")).assert_success().parse_json();
        let releases = refreshed["channels"][0]["releases"].as_array().unwrap();
        releases.iter().map(|release| release["version"].as_str().unwrap().to_owned()).collect()
    }

    /// Signs a directory repository's index again, after `change` has edited it.
    pub fn edit_index(&self, channel: &str, change: impl FnOnce(&mut Value)) {
        let path = format!("repo/channels/{channel}.json");
        let mut envelope: Value = serde_json::from_str(&self.context.read(&path)).unwrap();
        let mut index = serde_json::from_str(envelope["signed"].as_str().unwrap()).unwrap();
        change(&mut index);
        envelope["signature"] = self.load_signer().sign_bytes(index.to_string().as_bytes(), "index").unwrap().into();
        envelope["signed"] = index.to_string().into();
        self.context.write(path, envelope.to_string());
    }

    /// The one file of a directory repository's `version` whose name ends in `end`.
    #[track_caller]
    pub fn find_stored_file(&self, version: &str, suffix: &str) -> PathBuf {
        let files = walkdir::WalkDir::new(self.context.resolve_path(format!("repo/releases/{version}")));
        let mut paths = files.into_iter().map(|entry| entry.unwrap().into_path());
        paths.find(|path| path.to_str().unwrap().ends_with(suffix)).unwrap()
    }

    pub fn has_release(&self, version: &str) -> bool {
        self.context.resolve_path(format!("repo/releases/{version}")).exists()
    }

    /// Another machine, which trusts the release key.
    pub fn create_node(&self) -> NodeFixture {
        let context = TestContext::with_empty_cache();
        context.run(&format!("key trust {}", self.load_signer().public_key())).assert_success();
        let env = self.env.iter().filter(|(name, _)| name.starts_with("AWS_")).cloned().collect();
        NodeFixture { context, env }
    }

    /// Serves the directory repository on a free port of the loopback interface.
    pub fn serve(&self) -> ServerProcess {
        self.serve_with_options("--no-access-log", Stdio::inherit())
    }

    pub fn serve_with_options(&self, options: &str, stderr: impl Into<Stdio>) -> ServerProcess {
        let mut command = self.create_command(&format!("serve --listen 0 {options}"));
        let mut server = BackgroundProcess(command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap());
        let mut line = String::new();
        std::io::BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        ServerProcess { url: line.split_whitespace().last().unwrap().to_owned(), _server: server }
    }
}

pub struct NodeFixture {
    pub context: TestContext,
    env: Vec<(&'static str, String)>,
}

impl NodeFixture {
    /// Installs from `source` as an ascend910b node, unless `options` name another SoC.
    pub fn install(&self, source: &str, options: &str) -> CommandOutput {
        let soc = if options.contains("--soc") { "" } else { "--soc ascend910b" };
        let line = format!(
            "install {} --install-path {} {soc} {options}",
            quote_path(source),
            quote_path(self.context.resolve_path("opp"))
        );
        CommandOutput::capture(self.context.create_command(&line).envs(self.env.iter().cloned()))
    }

    /// A line of the installed vendor's `version.info`.
    pub fn read_version_field(&self, key: &str) -> Option<String> {
        let info = std::fs::read_to_string(self.context.resolve_path("opp/vendors/acme/version.info")).ok()?;
        info.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.to_owned()))
    }

    /// The version that the node has after installing from `source`.
    #[track_caller]
    pub fn install_and_get_version(&self, source: &str, options: &str) -> String {
        self.install(source, options).assert_success();
        self.read_version_field("package_version").unwrap()
    }
}

pub struct ServerProcess {
    pub url: String,
    _server: BackgroundProcess,
}

impl ServerProcess {
    /// Returns the status code and the body.
    pub fn get_text(&self, path: &str) -> (u16, String) {
        let response = create_http_client().get(format!("{}/{path}", self.url)).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }
}

/// A child that ends with the test.
pub struct BackgroundProcess(pub Child);

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// A program that CI installs.
pub fn find_ci_tool(name: &str) -> PathBuf {
    let tool_path = std::env::var_os("CI_TOOLS").map(|tools| Path::new(&tools).join("release/bin").join(name));
    tool_path.filter(|path| path.exists()).unwrap_or(name.into())
}

pub fn create_http_client() -> reqwest::blocking::Client {
    omni_package::download::prepare_tls();
    reqwest::blocking::Client::builder().no_proxy().build().unwrap()
}
