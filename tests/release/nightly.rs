//! `release`, and its steps apart, with a real operator on the emulator.

use serde_json::Value;

use super::fixture::RepositoryFixture;
use crate::common::{CommandOutput, get_repository_path};
use crate::package::fixture::quote_path;

const KERNEL: &str = "ops/scaled_add/op_kernel/scaled_add.cpp";
const MANIFEST: &str = "manifests/scaled_add.toml";

/// A committed workspace with two cells, whose nightly channel is one for emulated packages.
pub fn create_workspace() -> RepositoryFixture {
    let fixture = RepositoryFixture::new();
    fixture.context.copy_bundled_operators(&[]);
    fixture.context.replace_text("omni-pack.toml", r#"["ascend910b"]"#, r#"["ascend910b", "ascend950"]"#);
    fixture
        .context
        .write("omni-pack.toml", fixture.context.read("omni-pack.toml") + "[channels.nightly]\nemulated = true\n");
    fixture.context.run("new scaled_add").assert_success();
    fixture.context.replace_text(MANIFEST, r#"["float16", "bfloat16", "float32"]"#, r#"["float32"]"#);
    run_git(&fixture, "init");
    run_git(&fixture, "remote add origin https://robot:hunter2@git.example.com/ops.git");
    commit_all(&fixture);
    fixture
}

fn run_git(fixture: &RepositoryFixture, line: &str) -> String {
    let mut git = fixture.context.create_program_command("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(line.split(' '));
    CommandOutput::capture(&mut git).assert_success().stdout.trim().to_owned()
}

fn commit_all(fixture: &RepositoryFixture) -> String {
    run_git(fixture, "add omni-pack.toml manifests ops");
    run_git(fixture, "commit --allow-empty -m change");
    run_git(fixture, "rev-parse HEAD")
}

/// Gives the result and its version.
#[track_caller]
pub fn run_release(fixture: &RepositoryFixture) -> (Value, String) {
    let result = fixture.run("release --channel nightly --json").assert_success().parse_json();
    let version = result["version"].as_str().unwrap().to_owned();
    (result, version)
}

fn read_provenance(fixture: &RepositoryFixture, version: &str) -> Value {
    serde_json::from_str(&fixture.context.read(fixture.find_stored_file(version, "provenance.json"))).unwrap()
}

#[test]
fn each_night_with_a_change_makes_a_higher_version() {
    let fixture = create_workspace();
    let (head, (result, first)) = (run_git(&fixture, "rev-parse HEAD"), run_release(&fixture));
    let day = omni_pack::release::parse_nightly_time(&first.parse().unwrap()).unwrap();
    assert!((chrono::Utc::now() - day).num_hours() == 0 && first.starts_with("1.2.0-nightly."), "{first}");
    assert!(first.ends_with(&format!(".g{head:.7}")), "{first}");
    assert_eq!(result["release"]["packages"].as_array().unwrap().len(), 2);
    fixture
        .create_node()
        .install(fixture.get_repository(), "--channel nightly")
        .assert_success()
        .assert_stdout_contains(&first);

    let statement = read_provenance(&fixture, &first);
    let inputs = statement["predicate"]["buildDefinition"]["resolvedDependencies"].as_array().unwrap();
    assert_eq!(inputs[0]["digest"]["gitCommit"], head);
    assert_eq!(inputs[0]["uri"], "git+https://git.example.com/ops.git");
    let kernel = inputs.iter().find(|input| input["name"] == KERNEL).unwrap();
    assert_eq!(
        kernel["digest"]["sha256"],
        omni_core::digest::Digest::from_bytes(fixture.context.read(KERNEL)).to_string()
    );
    assert_eq!(statement["subject"][0]["digest"]["sha256"], result["release"]["packages"][0]["file"]["sha256"]);

    commit_all(&fixture);
    let (quiet, same) = run_release(&fixture);
    assert_eq!((&quiet["status"], &quiet["serial"], &same), (&"unchanged".into(), &2.into(), &first));

    fixture.context.replace_text(MANIFEST, "default = 1.0", "default = 2.0");
    commit_all(&fixture);
    let (result, second) = run_release(&fixture);
    assert_eq!(fixture.list_versions("nightly"), [second.clone(), first.clone()]);
    assert_eq!(result["release"]["changes"]["items"][0]["text"], "ScaledAdd: default of `alpha`: 1 -> 2");
    let retained = crate::package::fixture::snapshot_directory(&fixture.context.resolve_path("dist/nightly"));
    assert!(retained.keys().filter(|name| name.contains(".run")).all(|name| name.contains(&second)));

    fixture.run(&format!("yank {second} --reason wrong")).assert_success();
    commit_all(&fixture);
    fixture
        .run("release --channel nightly")
        .assert_success()
        .assert_stderr_contains("which was yanked: wrong")
        .assert_stdout_contains(&format!("latest {first}"));
}

#[test]
fn a_release_needs_a_real_key_a_clean_tree_and_a_toolkit() {
    let fixture = create_workspace();
    fixture
        .run("release --channel nightly --key development")
        .assert_failure()
        .assert_stderr_contains("needs a real signing key");
    fixture
        .run("release --channel stable")
        .assert_failure()
        .assert_stderr_contains("There is no CANN")
        .assert_stderr_contains("never falls back to the emulator");
    fixture.context.write("ops/scaled_add/op_kernel/new.h", "");
    fixture
        .run("release --channel nightly")
        .assert_failure()
        .assert_stderr_contains("needs a clean tree")
        .assert_stderr_contains("new.h");
    commit_all(&fixture);
    fixture.context.replace_text(KERNEL, "#include", "\n#include");
    fixture
        .run("build --channel nightly")
        .assert_failure()
        .assert_stderr_contains("needs a clean tree")
        .assert_stderr_contains("scaled_add.cpp");
    std::fs::remove_dir_all(fixture.context.resolve_path(".git")).unwrap();
    fixture.run("release --channel nightly").assert_failure().assert_stderr_contains("is built from a git commit");
    assert!(!fixture.context.resolve_path("repo").exists() && !fixture.context.resolve_path("dist").exists());
}

#[test]
fn an_incomplete_matrix_is_reported_and_not_published() {
    let fixture = create_workspace();
    let (_, good) = run_release(&fixture);
    fixture.context.replace_text(KERNEL, "#include", "#ifdef BROKEN\n#error broken\n#endif\n#include");
    fixture
        .context
        .write(MANIFEST, fixture.context.read(MANIFEST) + "\n[soc.ascend950.kernel]\ndefines = [\"BROKEN\"]\n");
    commit_all(&fixture);
    fixture
        .run("release --channel nightly")
        .assert_failure()
        .assert_stderr_contains("The matrix is incomplete")
        .assert_stderr_contains("omni for ascend950");
    assert_eq!(fixture.list_versions("nightly"), [good]);
    let (_, page) = fixture.serve().get_text("");
    assert!(page.contains(">last attempt failed<") && page.contains("omni for ascend950"), "{page}");
    assert!(!page.contains("#error"), "{page}");
    let report = fixture.context.read("dist/nightly/report.html");
    assert!(report.contains("Not published") && report.contains("#error broken"));
    assert_eq!(fixture.context.read("dist/nightly/junit.xml").matches("<failure").count(), 2);

    // A run that ends before it has reports must not leave these to pass for its own.
    fixture.run("release --channel nightly --key development").assert_failure();
    assert!(!fixture.context.resolve_path("dist/nightly/junit.xml").exists());
}

#[test]
fn a_rerun_resumes_the_same_version() {
    let fixture = create_workspace();
    fixture.context.write("repo/busy", "a file in the way of the upload");
    let failure = fixture.run("release --channel nightly").assert_failure().stderr;
    std::fs::remove_file(fixture.context.resolve_path("repo/busy")).unwrap();
    let outcome = fixture
        .run("release --channel nightly --json")
        .assert_success()
        .assert_output_excludes("] pack ")
        .assert_output_excludes("] compile ");
    assert!(
        failure.contains(&format!("Version {} is not published", outcome.parse_json()["version"].as_str().unwrap()))
    );
}

#[test]
fn the_steps_run_on_three_separate_hosts() {
    let (builder, tester, publisher) = (create_workspace(), RepositoryFixture::new(), RepositoryFixture::new());
    let built = builder.context.run("build --channel nightly --json").assert_success().parse_json();
    let version = built["packages"][0]["version"].as_str().unwrap();
    let name = |package: &Value| std::path::Path::new(package["path"].as_str().unwrap()).file_name().unwrap().into();
    let packages: Vec<std::path::PathBuf> = built["packages"].as_array().unwrap().iter().map(name).collect();

    tester.context.copy_path(builder.context.resolve_path("dist/nightly"), "");
    for package in &packages {
        let trust = quote_path(builder.context.get_home_directory().join("keys/development.pub"));
        tester.context.run(&format!("verify {} --trust {trust}", quote_path(package))).assert_success();
    }
    publisher.context.copy_path(tester.context.resolve_path(""), "");
    publisher.declare_channels("[channels.nightly]\nemulated = true");
    publisher.publish(&packages, "nightly").assert_failure().assert_stderr_contains("is not signed with the key");
    let built_by = quote_path(builder.context.get_home_directory().join("keys/development.pub"));
    publisher
        .run(&format!("sign {} {} --trust {built_by}", quote_path(&packages[0]), quote_path(&packages[1])))
        .assert_success();
    publisher
        .publish(&packages[..1], "nightly")
        .assert_failure()
        .assert_stderr_contains("it was built, and is not among these packages");
    publisher.publish(&packages, "nightly").assert_success();
    let commit = &read_provenance(&publisher, version)["predicate"]["buildDefinition"]["externalParameters"]["commit"];
    assert_eq!(*commit, run_git(&builder, "rev-parse HEAD"));
}

#[test]
fn a_toolkit_release_without_an_npu_requires_a_waiver() {
    let mut fixture = RepositoryFixture::new();
    let (prefix, bin) =
        (fixture.context.get_home_directory().join("prefix"), fixture.context.get_home_directory().join("bin"));
    fixture.context.copy_path(get_repository_path("tests/cann/fakes/python.sh"), bin.join("python3"));
    let mut make = fixture.context.create_program_command(get_repository_path("tests/cann/fakes/make.sh"));
    CommandOutput::capture(
        make.arg(&prefix).arg("8.1.RC1").env("PARTS", fixture.context.get_home_directory().join("parts")),
    )
    .assert_success();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    fixture.env.extend([("OMNI_PACK_TOOLKITS", prefix.display().to_string()), ("PATH", path)]);
    fixture.declare_channels("[matrix]\ncann = [\"8.1\"]");
    let tensors = "inputs = [{ name = \"x\", dtype = \"float16\" }]\noutputs = [{ name = \"y\", dtype = \"float16\" }]";
    fixture
        .context
        .write(MANIFEST, format!("type = \"ScaledAdd\"\nsocs = [\"ascend910b\", \"ascend950\"]\n{tensors}\n"));
    fixture.context.write(KERNEL, "int scaled_add() { return 1; }\n");
    let tiling = "#include \"register/tilingdata_base.h\"\nREGISTER_TILING_DATA_CLASS(ScaledAdd, Tiling)\n";
    fixture.context.write("ops/scaled_add/op_host/scaled_add_tiling.cpp", tiling);
    run_git(&fixture, "init");
    commit_all(&fixture);
    fixture
        .run("release --channel nightly")
        .assert_failure()
        .assert_stderr_contains("needs a pass on an NPU")
        .assert_stderr_contains("`ScaledAdd` did not run");

    fixture.context.write(MANIFEST, fixture.context.read(MANIFEST) + "[verify]\nwaiver = \"no device yet\"\n");
    commit_all(&fixture);
    let (result, version) = run_release(&fixture);
    assert_eq!(result["release"]["skipped"][0]["soc"], "ascend950");
    let statement = read_provenance(&fixture, &version);
    assert!(statement["subject"][0]["annotations"]["tools"].to_string().contains("cann"), "{statement:#}");
    assert!(statement["predicate"]["buildDefinition"]["resolvedDependencies"].to_string().contains(KERNEL));
}

proptest::proptest! {
    #![proptest_config(crate::common::create_proptest_config(200))]

    #[test]
    fn a_later_night_has_a_higher_version_whatever_its_commit(
        start in 0..4_000_000_000_i64,
        gap in 1..100_000_000_i64,
        commits in ["[0-9a-f]{40}", "[0-9]{40}"],
        base in "1\\.2\\.0(-rc\\.1)?",
    ) {
        let base: semver::Version = base.parse().unwrap();
        let version = |commit: &str, seconds: i64| {
            let origin = serde_json::json!({ "workspace": { "commit": commit }, "others": [] });
            let origin: omni_pack::release::SourceRevision = serde_json::from_value(origin).unwrap();
            let time = chrono::DateTime::from_timestamp(seconds, 0).unwrap();
            let version = origin.create_nightly_version(&base, time).unwrap();
            assert_eq!(omni_pack::release::parse_nightly_time(&version), Some(time));
            version
        };
        let (earlier, later) = (version(&commits[0], start), version(&commits[1], start + gap));
        proptest::prop_assert!(earlier < later && later < semver::Version::new(1, 2, 0));
    }
}
