//! Checks of the node, which refuse a package that does not fit it.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use omni_core::opp::layout;
use omni_core::target::Arch;

use crate::common::CommandOutput;
use crate::install::fixture::InstallFixture;
use crate::package::fixture::PackageBuilder;

pub fn skipped_checks_are_reported(mut fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture
        .run_install(&package, &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_stderr_contains("The SoC was not checked")
        .assert_stderr_contains("The CANN version was not checked");
    fixture.set_chip_910b();
    fixture.install_fake_cann_8_1();
    fixture
        .run_install(&package, &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_output_excludes("SoC was not")
        .assert_output_excludes("version was not");
}

pub fn install_rejects_mismatched_soc(fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    for (board, soc) in [
        (r"Chip Type : Ascend\nChip Name : 910B\n", "ascend910"),
        (r"Chip Type : Ascend\nChip Name : 310P3\n", "ascend310p"),
        (r"NPU Name : 9382\nChip Name : Ascend910\n", "ascend910_93"),
        (r"NPU Name : 9363\nChip Name : Ascend910\n", "ascend910_93"),
        (r"NPU Name : 9579\nChip Name : Ascend950PR\n", "ascend950"),
    ] {
        fixture.set_chip(board);
        fixture.assert_install_rejected(
            &package,
            &fixture.format_install_path_option("opp"),
            &format!("is for ascend910b, but this node has {soc}\n"),
        );
    }
    fixture
        .run_install(&package, &format!("--force {}", fixture.format_install_path_option("opp")))
        .assert_success()
        .assert_stderr_contains("overridden by --force");
    let status = fixture.run_omni_pack("status --json --install-path opp").assert_success().parse_json();
    assert_eq!(status["vendors"][0]["receipt"]["overrides"], serde_json::json!(["soc"]));
}

pub fn cann_range_check_matches_loader(mut fixture: InstallFixture) {
    for (compiler, range, is_loadable) in [
        ("7.7.0.1.238", ">=6.3, <=7.7", true),
        ("7.6.T8.0.B059", ">=6.3, <=7.7", true),
        ("8.2.T11.0.B070", ">=6.3, <=7.7", false),
        ("6.2", ">=6.3, <=7.7", false),
        ("7.10", ">=6.3, <=7.7", false),
        ("8.1", ">=6.3, <=7.7, 8.1", true),
        ("7.0,8.2", ">=6.3, <=7.7", false),
        ("7.7", ">=6.3", false),
    ] {
        let build = PackageBuilder::new("acme", "1.0.0", &["Add"])
            .with_edit(|b| b.identity_mut().compiler_version = Some(compiler.into()));
        let package = build.build_package(&fixture.context);
        fixture.install_fake_cann("7.7.0.1.238", range);
        if is_loadable {
            fixture.run_install(&package, "").assert_success();
        } else {
            fixture.assert_install_rejected(
                &package,
                "",
                &format!("compiler {compiler}, but this CANN (7.7.0.1.238) loads only"),
            );
        }
    }
}

pub fn install_rejects_mismatched_architecture_or_older_glibc(fixture: InstallFixture) {
    let other_arch = if Arch::HOST == Arch::X86_64 { Arch::Aarch64 } else { Arch::X86_64 };
    let other_arch_package = PackageBuilder::new("acme", "1.0.0", &["Add"])
        .with_edit(|b| b.identity_mut().arch = Some(other_arch))
        .build_package(&fixture.context);
    fixture.assert_install_rejected(
        &other_arch_package,
        &fixture.format_install_path_option("opp"),
        &format!("is for {other_arch}, but this node is {}", Arch::HOST),
    );
    let new_glibc_package =
        PackageBuilder::new("acme", "1.0.0", &["Add"]).with_edit(|b| b.glibc = "2.34").build_package(&fixture.context);
    fixture.install_fake_program("getconf", "echo glibc 2.4");
    fixture.assert_install_rejected(
        &new_glibc_package,
        &fixture.format_install_path_option("opp"),
        "needs glibc 2.34, but this node has 2.4",
    );
    fixture
        .assert_install_rejected(
            &other_arch_package,
            &fixture.format_install_path_option("opp"),
            &format!("is for {other_arch}"),
        )
        .assert_stderr_contains("needs glibc 2.17");
    fixture.install_fake_program("getconf", "echo glibc 2.34");
    fixture.run_install(&new_glibc_package, &fixture.format_install_path_option("opp")).assert_success();
}

pub fn install_rejects_older_libstdcxx(mut fixture: InstallFixture) {
    let create_package_requiring = |version| {
        PackageBuilder::new("acme", "1.0.0", &["Add"])
            .with_edit(|b| b.libstdcxx = Some(version))
            .build_package(&fixture.context)
    };
    fixture.assert_install_rejected(
        &create_package_requiring("GLIBCXX_3.4.999"),
        &fixture.format_install_path_option("opp"),
        "libstdc++.so.6 has 3.4.",
    );
    fixture
        .run_install(&create_package_requiring("GLIBCXX_3.4.9"), &fixture.format_install_path_option("system"))
        .assert_success()
        .assert_output_excludes("libstdc++");
    let package = create_package_requiring("CXXABI_1.3.13");
    for (directory, number) in [("my conda/lib", 28), ("new", 29)] {
        fixture.context.write(format!("{directory}/libstdc++.so.6.0.{number}"), "");
        let link = fixture.get_path(directory).join("libstdc++.so.6");
        fs_err::os::unix::fs::symlink(format!("libstdc++.so.6.0.{number}"), link).unwrap();
    }
    fixture.set_variable("CONDA_PREFIX", fixture.get_path("my conda"));
    fixture
        .assert_install_rejected(&package, &fixture.format_install_path_option("opp"), "needs GLIBCXX_3.4.29")
        .assert_stderr_contains("my conda/lib/libstdc++.so.6 has 3.4.28");
    fixture
        .run_install(&package, &format!("--force {}", fixture.format_install_path_option("forced")))
        .assert_success();
    let status = fixture.run_omni_pack("status --json --install-path forced").assert_success().parse_json();
    assert_eq!(status["vendors"][0]["receipt"]["overrides"], serde_json::json!(["libstdcxx"]));
    fixture.set_variable("LD_LIBRARY_PATH", format!("/absent::{}", fixture.get_path("new").display()));
    fixture
        .run_install(&package, &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_output_excludes("libstdc++");
}

pub fn version_info_accepts_bom_line_endings_and_whitespace(mut fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    let partial = PackageBuilder::new("acme", "1.0.1", &["Add"])
        .with_edit(|b| b.identity_mut().partial = true)
        .build_package(&fixture.context);
    fixture.install_fake_cann_8_1();
    for text in [
        "\u{feff}Version=7.5.0\r\nrequired_opp_abi_version=\">=6.3, <=7.5\"\r\n",
        "\u{feff}required_opp_abi_version=>=6.3,<=7.5\rVersion=7.5.0",
        "\n  VERSION = 7.5.0 \n\n\tRequired_Opp_Abi_Version = \">=6.3, <=7.5\"\t\n\n",
    ] {
        fixture.context.write("cann/compiler/version.info", text);
        fixture.assert_install_rejected(&package, "", "but this CANN (7.5.0) loads only");
    }
    fixture.install_fake_cann_8_1();
    fixture.context.write("cann/opp/vendors/acme/version.info", "partial=false\n");
    fixture.assert_install_rejected(&partial, "", "would replace a full install");
    fixture.context.write("cann/opp/vendors/acme/version.info", "\u{feff}Partial = True \r\n");
    fixture.run_install(&partial, "").assert_success();
}

pub fn install_rejects_emulated_package_on_real_cann(mut fixture: InstallFixture) {
    let package = PackageBuilder::new("acme", "1.0.0", &["Add"])
        .with_edit(|b| b.identity_mut().emulated = true)
        .build_package(&fixture.context);
    fixture.run_install(&package, &fixture.format_install_path_option("scratch")).assert_success();
    fixture.install_fake_cann_8_1();
    fixture.assert_install_rejected(&package, "--force", "is a real CANN");
    fixture.variables.retain(|name, _| *name == "PATH");
    fixture.assert_install_rejected(&package, &fixture.format_install_path_option("cann/opp"), "is a real CANN");
}

pub fn partial_package_does_not_replace_full_install(fixture: InstallFixture) {
    let create_partial = |version| {
        PackageBuilder::new("acme", version, &["Add"])
            .with_edit(|b| b.identity_mut().partial = true)
            .build_package(&fixture.context)
    };
    let (first_package, second_package, full_package) =
        (create_partial("1.0.1"), create_partial("1.0.2"), fixture.create_package("acme", "1.0.0", &["Add", "Mul"]));
    for package in [&first_package, &second_package, &full_package] {
        fixture.run_install(package, &fixture.format_install_path_option("opp")).assert_success();
    }
    fixture.assert_install_rejected(
        &first_package,
        &fixture.format_install_path_option("opp"),
        "would replace a full install",
    );
    fixture
        .run_install(&first_package, &format!("--force {}", fixture.format_install_path_option("opp")))
        .assert_success();
}

pub fn a_loaded_library_blocks_the_upgrade(fixture: InstallFixture) {
    fixture.context.write("library.cpp", "extern \"C\" { void aclnnAdd() {} void aclnnAddGetWorkspaceSize() {} }");
    PackageBuilder::new("acme", "1.0.0", &["Add"]).write_inputs(&fixture.context, "b");
    let library = format!("b/tree/{}", layout::OP_API_LIBRARY);
    CommandOutput::capture(fixture.context.create_program_command("g++").args([
        "-shared",
        "-fPIC",
        "-nostdlib",
        "library.cpp",
        "-o",
        &library,
    ]))
    .assert_success();
    crate::package::fixture::run_pack_step(&fixture.context, "b").assert_success();
    fixture.context.run("sign --unsigned b/out.run").assert_success();
    fixture.run_install(&fixture.get_path("b/out.run"), &fixture.format_install_path_option("opp")).assert_success();

    let mut library_process = fixture.create_command(["sh", "-c", "echo loaded; read -r _; echo alive"]);
    // As in a container, the process sees the library under another path.
    fs_err::hard_link(fixture.get_path("opp/vendors/acme").join(layout::OP_API_LIBRARY), fixture.get_path("linked.so"))
        .unwrap();
    library_process.env("LD_PRELOAD", fixture.get_path("linked.so"));
    let mut library_process = library_process.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut output_text) = (BufReader::new(library_process.stdout.take().unwrap()), String::new());
    output.read_line(&mut output_text).unwrap();
    let new_package = fixture.create_package("acme", "2.0.0", &["Add"]);
    fixture.assert_install_rejected(
        &new_package,
        &fixture.format_install_path_option("opp"),
        &format!("Process {} ", library_process.id()),
    );
    fixture
        .run_omni_pack("uninstall acme --install-path opp")
        .assert_failure()
        .assert_stderr_contains("has acme loaded");
    fixture.assert_install_rejected(
        &new_package,
        &format!("--force=soc {}", fixture.format_install_path_option("opp")),
        "--force=in_use",
    );
    fixture
        .run_install(&new_package, &format!("--force=in_use {}", fixture.format_install_path_option("opp")))
        .assert_success();
    drop(library_process.stdin.take());
    output.read_to_string(&mut output_text).unwrap();
    assert!(library_process.wait().unwrap().success() && output_text == "loaded\nalive\n");
}
