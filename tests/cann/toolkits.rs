//! Finding toolkits, and refusing before any compile what cannot be built.

use serde_json::json;

use super::*;

#[test]
fn both_layouts_are_discovered_once_and_probed() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE, "8.5.0", UNIFIED_RELEASE]);
    let version = fixture.toolkits[0].join("compiler/version.info");
    fixture.write(&version, format!("\u{feff}{}", fixture.read(&version).replace('\n', "\r\n")));
    let list = fixture.run("toolchain list --json").assert_success().parse_json();
    let rows: Vec<_> = list["toolkits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["cann"], row["compiler_version"], row["socs"], row["problem"]]))
        .collect();
    let legacy_socs = ["ascend910b", "ascend910_93", "ascend310p"];
    let latest_socs = ["ascend910b", "ascend910_93", "ascend950", "ascend310p"];
    assert_eq!(
        rows,
        [
            json!([CLASSIC_RELEASE, "7.7.0.1.238", legacy_socs, null]),
            json!(["8.5.0", "8.5.0", legacy_socs, null]),
            json!([UNIFIED_RELEASE, UNIFIED_RELEASE, latest_socs, null])
        ]
    );
}

#[test]
fn unsupported_cell_is_rejected_if_explicit_and_skipped_otherwise() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    fixture.append_text("omni-pack.toml", "[matrix]\nemulator_fallback = true\n");
    let unsupported_command = "build --cann 8.1 --soc ascend950";
    fixture
        .run(unsupported_command)
        .assert_failure()
        .assert_stderr_contains("it supports ascend910b, ascend910_93, ascend310p")
        .assert_stderr_contains("9.0.0 is the first release");
    let plan = fixture.run("plan --json").assert_success().parse_json();
    assert_eq!((plan["cells"].as_array().unwrap().len(), &plan["skipped"][0]["soc"]), (2, &json!("ascend950")));
    fixture
        .run("build --cann 9.0")
        .assert_failure()
        .assert_stderr_contains("no usable CANN 9.0")
        .assert_stderr_contains("CANN 8.1.RC1 is in");
    let cross_arch = if Arch::HOST == Arch::X86_64 { Arch::Aarch64 } else { Arch::X86_64 };
    fixture
        .run(&format!("build --soc ascend910b --arch {cross_arch}"))
        .assert_failure()
        .assert_stderr_contains("devlib");
    fixture.install_fake_toolkit("prefix", UNIFIED_RELEASE);
    fixture.run(unsupported_command).assert_failure().assert_stderr_contains("use `--cann 9.0.0`");
    assert_eq!(fixture.take_trace(), [""; 0]);
}

#[test]
fn driver_receives_toolkit_specific_soc_name() {
    let fixture = ToolkitFixture::new(&["8.5.0"]);
    fixture.write(
        fixture.toolkits[0].join(format!("{}-linux/ascendc/include/basic_api/impl/dav_c310/a.h", Arch::HOST)),
        "",
    );
    fixture.add_operator("AddOne", "");
    assert_eq!(
        fixture.build_and_extract("--soc ascend950").list_file_names(&format!("{TBE_DIRECTORY}/kernel")),
        ["ascend910_95", "config"]
    );
    assert_eq!(fixture.take_compiled_kernels(), ["AddOne Ascend910_9599"; 2]);
}

#[test]
fn broken_installation_is_reported_before_compilation() {
    let fixture = ToolkitFixture::new(&[]);
    fixture.add_operator("AddOne", "");
    fixture.write(fixture.get_home_path("prefix/nnae/8.1.RC1/ascend_nnae_install.info"), "version=8.1.RC1\n");
    fixture
        .run("build --cann 8.1")
        .assert_failure()
        .assert_stderr_contains("is a runtime-only install")
        .assert_stderr_contains("toolchain install");

    let root = fixture.install_fake_toolkit("prefix", CLASSIC_RELEASE);
    let version = fixture.read(root.join("compiler/version.info"));
    fixture.write(root.join("compiler/version.info"), "Version=\n");
    fixture
        .run("build --cann 8.1")
        .assert_failure()
        .assert_stderr_contains("is unreadable")
        .assert_stderr_contains("has no `Version=` line");
    fixture.write(root.join("compiler/version.info"), version);

    fixture.write(fixture.get_home_path("bin/python3.missing"), "attr\npsutil\n");
    fixture
        .run("build --cann 8.1")
        .assert_failure()
        .assert_stderr_contains("bin/python3` (Python 3.11) cannot import")
        .assert_stderr_contains("pip install attrs psutil");

    std::fs::remove_file(root.join("bin/opc")).unwrap();
    std::fs::remove_file(root.join("toolkit/tools/opbuild/op_build")).unwrap();
    fixture
        .run("build --cann 8.1")
        .assert_failure()
        .assert_stderr_contains("lacks `toolkit/tools/opbuild/op_build`, `opc`");
    fixture.run("toolchain list").assert_success().assert_stdout_contains("is incomplete");
    assert!(!root.join("trace").exists());
}

#[test]
fn removed_python_module_invalidates_probe_cache() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    fixture.run("plan").assert_success();
    fixture.write(fixture.get_home_path("bin/python3.missing"), "numpy\n");
    fixture.run("plan").assert_failure().assert_stderr_contains("`numpy`");
}

#[test]
fn each_toolkit_uses_configured_python_and_isolated_environment() {
    let mut fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    let (unified_root, python) =
        (fixture.install_fake_toolkit("elsewhere", UNIFIED_RELEASE), fixture.install_fake_python("venv/bin/python"));
    fixture
        .run(&format!("toolchain add {} --python {}", fixture.get_home_path("elsewhere").display(), python.display()))
        .assert_success()
        .assert_stdout_contains("CANN 9.0.0");
    fixture.set_fake_behavior("environment");
    fixture.install_fake_python("bin/npu-smi");
    fixture
        .write(fixture.get_home_path("bin/npu-smi"), format!("#!/bin/sh\n: > {:?}\n", fixture.resolve_path("probed")));
    let mut build = fixture.create_toolkit_command("build --soc ascend910b");
    for variable in ["ASCEND_HOME_PATH", "ASCEND_OPP_PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "CPATH"] {
        build.env(variable, &unified_root);
    }
    CommandOutput::capture(build.env("MAKEFLAGS", "-j64").env("TOKEN", "secret")).assert_success();
    assert!(!fixture.resolve_path("probed").exists());
    let classic_trace = fixture.take_trace().join("\n");
    assert!(classic_trace.contains("ASCEND_HOME_PATH=") && classic_trace.contains("bin/python3"));
    assert!(["elsewhere", "venv", "secret"].iter().all(|word| !classic_trace.contains(word)), "{classic_trace}");
    fixture.toolkits = vec![unified_root];
    assert!(fixture.take_trace().join("\n").contains(python.to_str().unwrap()));

    fixture
        .run(&format!("toolchain remove {}", fixture.get_home_path("elsewhere").display()))
        .assert_success()
        .assert_output_excludes("9.0.0");
    fixture.run("toolchain add ops").assert_failure().assert_stderr_contains("is not a CANN toolkit");
    fixture.write(fixture.get_home_path("toolkits.toml"), "format = 2\n");
    fixture.run("toolchain list").assert_failure().assert_stderr_contains("needs a newer omni-pack");
}

#[test]
fn toolkit_path_with_shell_metacharacter_is_rejected() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    std::fs::rename(&fixture.toolkits[0], fixture.get_home_path("prefix/my cann")).unwrap();
    fixture.run("build").assert_failure().assert_stderr_contains("my cann`, whose name has whitespace");
    std::fs::rename(fixture.get_home_path("prefix/my cann"), fixture.get_home_path("prefix/cann(1)")).unwrap();
    fixture.run("build").assert_failure().assert_stderr_contains("whose name has `(`");
    let mut install = fixture.create_toolkit_command("toolchain install 8.1 --accept-licence --from absent.run");
    CommandOutput::capture(install.env("OMNI_PACK_HOME", fixture.get_home_path("my home")))
        .assert_failure()
        .assert_stderr_contains("whose name has whitespace");
}

#[test]
fn build_accepts_unicode_workspace_and_toolkit_paths() {
    let fixture = ToolkitFixture::new(&[]);
    fixture.add_operator("AddOne", "");
    for part in ["omni-pack.toml", "manifests", "ops"] {
        fixture.copy_path(fixture.resolve_path(part), format!("算子 (副本)/{part}"));
    }
    fixture
        .run(&format!("toolchain add {}", fixture.install_fake_toolkit("昇腾", CLASSIC_RELEASE).display()))
        .assert_success();
    let mut build = fixture.create_toolkit_command("-C '算子 (副本)' build --soc ascend910b");
    CommandOutput::capture(build.env("OMNI_PACK_CACHE", fixture.get_home_path("我的 缓存"))).assert_success();
}

#[test]
fn init_writes_newest_installed_release_without_emulator_fallback() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE, UNIFIED_RELEASE]);
    fixture.run("init created").assert_success();
    let config: toml::Table = fixture.read("created/omni-pack.toml").parse().unwrap();
    assert_eq!(config["matrix"]["cann"].to_string(), r#"["9.0"]"#);
    assert_eq!(config["matrix"]["emulator_fallback"].as_bool(), Some(false));
}

#[test]
fn unified_toolkit_requires_only_its_own_python_module() {
    let fixture = ToolkitFixture::new(&[UNIFIED_RELEASE]);
    fixture.add_operator("AddOne", "");
    fixture.write(fixture.get_home_path("bin/python3.missing"), "numpy\ndecorator\nattr\npsutil\n");
    fixture.run("plan").assert_success();
    let fixture = ToolkitFixture::new(&[UNIFIED_RELEASE]);
    fixture.add_operator("AddOne", "");
    fixture.write(fixture.get_home_path("bin/python3.missing"), "asc_op_compile_base\n");
    fixture.run("plan").assert_failure().assert_stderr_contains("`asc_op_compile_base`");
}

#[test]
fn only_compile_steps_search_for_the_driver_stub() {
    let fixture = ToolkitFixture::new(&[UNIFIED_RELEASE]);
    fixture.add_operator("AddOne", "");
    fixture.set_fake_behavior("environment");
    fixture.run("build --soc ascend910b").assert_success();
    let trace = fixture.take_trace();
    let search_paths: Vec<&String> = trace.iter().filter(|line| line.contains("LD_LIBRARY_PATH=")).collect();
    let expected_suffix = format!("{}-linux/devlib:/usr/local/Ascend/driver/lib64:", Arch::HOST);
    assert!(!search_paths.is_empty() && search_paths.iter().all(|line| line.contains(&expected_suffix)), "{trace:?}");
    let runtime_environment = omni_cann::toolkit::Toolkit::open(&fixture.toolkits[0]).unwrap().build_environment();
    assert!(runtime_environment.iter().all(|(_, value)| !value.contains("devlib")));
}

#[test]
fn replaced_op_def_library_recompiles_kernels() {
    let fixture = ToolkitFixture::new(&["9.1.0"]);
    fixture.add_operator("AddOne", "");
    // The linker accepts a comment as an empty linker script.
    for (contents, expected_count) in [("/* first */", 2), ("/* first */", 0), ("/* second */", 2)] {
        fixture.write(fixture.toolkits[0].join("lib64/libopp_registry.so"), contents);
        fixture.run("build --soc ascend910b").assert_success();
        assert_eq!(fixture.take_compiled_kernels().len(), expected_count);
    }
}
