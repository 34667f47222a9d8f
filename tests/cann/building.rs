//! The outputs of a build with each toolkit generation, and incremental rebuilds.

use super::*;

#[test]
fn each_generation_builds_a_complete_package() {
    for (release, compiler, soc) in
        [(CLASSIC_RELEASE, "7.7.0.1.238", "ascend910b"), (UNIFIED_RELEASE, "9.0.0", "ascend950")]
    {
        let fixture = ToolkitFixture::new(&[release]);
        fixture.add_operator("AddOne", "");
        fixture.add_operator("AddTwo", "");
        let tree = fixture.build_and_extract(&format!("--soc {soc}"));
        let package = &tree.report["packages"][0];
        assert_eq!((&package["emulated"], &package["verification"]["on"]), (&false.into(), &"none".into()));
        assert!(tree.read_text("version.info").starts_with(&format!("custom_opp_compiler_version={compiler}\n")));
        assert_eq!(
            Vec::from_iter(tree.parse_api_library().exports),
            ["aclnnAddOne", "aclnnAddOneGetWorkspaceSize", "aclnnAddTwo", "aclnnAddTwoGetWorkspaceSize"]
        );
        assert_eq!(tree.list_file_names("op_api/include"), ["aclnn_add_one.h", "aclnn_add_two.h"]);
        assert_eq!(tree.list_file_names(&format!("{TBE_DIRECTORY}/kernel/{soc}/add_two")).len(), 4);
        assert!(
            ["AddOne", "AddTwo"]
                .iter()
                .all(|name| tree.read_tiling_library().contains(&format!("tiling struct of {name}")))
        );
        let ops_info = tree.read_text(&format!("{TBE_DIRECTORY}/config/{soc}/aic-{soc}-ops-info.json"));
        assert_eq!(ops_info.contains("addedByThisRelease"), release == UNIFIED_RELEASE);

        fixture.write("user.cpp", "#include \"op_proto.h\"\nPrototypeAddOne one;\nPrototypeAddTwo two;\n");
        CommandOutput::capture(
            fixture
                .create_program_command("g++")
                .args(["-fsyntax-only", "user.cpp", "-I"])
                .arg(tree.root.join("op_proto/inc")),
        )
        .assert_success();
        CommandOutput::capture(
            fixture
                .create_program_command("g++")
                .arg("-fsyntax-only")
                .arg(tree.root.join(format!("{TBE_DIRECTORY}/omni_impl/dynamic/add_one.cpp"))),
        )
        .assert_success();
    }
}

#[test]
fn edit_rebuilds_only_dependent_operators() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.write("ops/common/shared.h", "int shared = 1;\n");
    for name in ["Alpha", "Beta", "Gamma"] {
        fixture.add_operator(name, "[kernel]\ninclude_dirs = [\"${repo}/ops/common\"]");
    }
    fixture.append_text("ops/alpha/op_kernel/alpha.cpp", "#include \"shared.h\"\n");
    fixture.append_text("ops/beta/op_kernel/beta.cpp", "#include \"../../common/shared.h\"\n");
    let rebuild_operators = || {
        fixture.run("build --soc ascend910b").assert_success();
        let mut operators = fixture.take_compiled_kernels();
        operators.dedup();
        operators.join(" ").replace(" Ascend910B1", "")
    };
    assert_eq!(rebuild_operators(), "Alpha Beta Gamma");
    assert_eq!(fixture.run("build --soc ascend910b --json").assert_success().parse_json()["actions"]["ran"], 0);
    fixture.append_text("ops/gamma/op_kernel/gamma.cpp", "int more;\n");
    assert_eq!(rebuild_operators(), "Gamma");
    fixture.append_text("ops/beta/op_host/beta_tiling.cpp", "int more = 2;\n");
    assert_eq!(rebuild_operators(), "Beta");
    fixture.append_text("ops/beta/op_host/beta_tiling.cpp", "// A comment.\n");
    assert_eq!(rebuild_operators(), "");
    fixture.write("ops/common/shared.h", "int shared = 2;\n");
    assert_eq!(rebuild_operators(), "Alpha Beta");
}

#[test]
fn kernel_registered_tiling_struct_stays_cached_after_tiling_edit() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    let (kernel, tiling) = ("ops/add_one/op_kernel/add_one.cpp", "ops/add_one/op_host/add_one_tiling.cpp");
    fixture.append_text(kernel, "#define REGISTER_TILING_DEFAULT(Struct)\nREGISTER_TILING_DEFAULT(Tiling)\n");
    for (text, compile_count) in [("first", 2), ("second", 0)] {
        fixture.write(tiling, format!("const char *logic = \"the {text} logic\";\n"));
        assert!(
            fixture.build_and_extract("--soc ascend910b").read_tiling_library().contains(&format!("the {text} logic"))
        );
        assert_eq!(fixture.take_compiled_kernels().len(), compile_count);
    }
    // The driver queries the tiling library if the kernel's registration is commented out.
    fixture.replace_text(kernel, "\nREGISTER_TILING_DEFAULT", "\n// REGISTER_TILING_DEFAULT");
    fixture.run("build --soc ascend910b").assert_failure().assert_stderr_contains("tiling struct is not registered");
}

#[test]
fn compiler_identity_ignores_assembler_on_caller_path() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    fixture.install_fake_python("bin/as");
    fixture.run("build --soc ascend910b").assert_success();
    fixture.write(fixture.get_home_path("bin/as"), "changed, and only on the caller's PATH");
    assert_eq!(fixture.run("build --soc ascend910b --json").assert_success().parse_json()["actions"]["ran"], 0);
}

#[test]
fn packages_do_not_depend_on_directories_or_dates() {
    let [first_digest, second_digest] = [(); 2].map(|()| {
        let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
        fixture.add_operator("AddOne", "[host]\noptions = [\"-g\"]");
        fixture.build_and_extract("--soc ascend910b").report["packages"][0]["sha256"].clone()
    });
    assert_eq!(first_digest, second_digest);
}

#[test]
fn patched_toolkit_triggers_explained_rebuild() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    fixture.run("build --soc ascend910b").assert_success();
    fixture.take_trace();
    let header =
        fixture.toolkits[0].join(format!("{}-linux/ascendc/include/basic_api/impl/dav_c220/new.h", Arch::HOST));
    fixture.write(header, "patched");
    fixture.run("build --soc ascend910b --explain").assert_success().assert_stderr_contains("tool `cann` changed");
    assert_eq!(fixture.take_compiled_kernels().len(), 2);
}

#[test]
fn installed_vendors_are_hidden_from_driver_and_cache_key() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    let config = fixture.toolkits[0].join("opp/vendors/config.ini");
    fixture.write(&config, "load_priority=older\n");
    fixture.run("build --soc ascend910b").assert_success();
    fixture.write(&config, "load_priority=omni,older\n");
    assert_eq!(fixture.run("build --soc ascend910b --json").assert_success().parse_json()["actions"]["ran"], 0);
}

#[test]
fn soc_families_compile_separately_if_the_driver_distinguishes_them() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("Alike", "");
    fixture.set_fake_behavior("differs-by-soc");
    fixture.run("build --soc ascend910b").assert_success();
    let tree = fixture.build_and_extract("--soc ascend910_93");
    let directory = format!("{TBE_DIRECTORY}/kernel/ascend910_93/alike");
    let objects: Vec<String> =
        tree.list_file_names(&directory).into_iter().filter(|name| name.ends_with(".o")).collect();
    assert_eq!(objects.len(), 2);
    assert!(objects.iter().all(|name| tree.read_text(&format!("{directory}/{name}")).contains("Ascend910_9391")));
}

#[test]
fn failed_cell_does_not_block_other_cells() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE, UNIFIED_RELEASE]);
    fixture.add_operator("AddOne", "[soc.ascend950.kernel]\ndefines = [\"BROKEN\"]");
    fixture.append_text("ops/add_one/op_kernel/add_one.cpp", "#ifdef BROKEN\nint broken = undeclared;\n#endif\n");
    let output = fixture
        .run("build --json")
        .assert_failure()
        .assert_stderr_contains("\n  ops/add_one/op_kernel/add_one.cpp:7:14: error:")
        .assert_output_excludes("Traceback");
    let output = output
        .assert_stderr_contains("Kernel AddOne #1 (float16) for ascend950 with CANN 9.0.0")
        .assert_output_excludes("/work/ops/");
    assert_eq!(output.parse_json()["complete"], false);
    assert_eq!(fixture.list_packages().len(), 4);
}

#[test]
#[ignore = "needs a cross compiler"]
fn host_libraries_are_cross_built_and_kernels_are_not_built_again() {
    let cross_arch = if Arch::HOST == Arch::X86_64 { Arch::Aarch64 } else { Arch::X86_64 };
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("AddOne", "");
    let devlib = fixture.toolkits[0].join(format!("{}-linux/devlib/linux/{cross_arch}", Arch::HOST));
    for name in ["rt2_registry", "tiling_api", "exe_graph", "register", "nnopbase"] {
        fixture.write(devlib.join(format!("lib{name}.a")), "!<arch>\n");
    }
    fixture.run("build --soc ascend910b").assert_success();
    fixture.take_trace();
    let tree = fixture.build_and_extract(&format!("--soc ascend910b --arch {cross_arch}"));
    assert_eq!(tree.parse_api_library().get_arch(), Some(cross_arch));
    assert!(tree.root.join(omni_core::opp::layout::get_tiling_library_path(cross_arch)).exists());
    assert_eq!(fixture.take_trace(), [""; 0]);
}

#[test]
fn build_without_npu_preserves_signed_npu_record() {
    let fixture = ToolkitFixture::new(&[CLASSIC_RELEASE]);
    fixture.add_operator("Alpha", "");
    let build = || fixture.run("build --soc ascend910b --json").assert_success().parse_json();
    let package = build()["packages"][0]["path"].as_str().unwrap().to_owned();
    let record = format!("{package}.verification.json");
    let mark_record_as_npu = || fixture.replace_text(&record, r#""on": "none""#, r#""on": "npu""#);
    let rebuild_and_check_npu_record = || {
        build();
        fixture.read(&record).contains(r#""on": "npu""#)
    };
    mark_record_as_npu();
    assert!(!rebuild_and_check_npu_record(), "an unsigned claim is replaced");
    mark_record_as_npu();
    fixture.run(&format!("sign --unsigned '{package}'")).assert_success();
    assert!(rebuild_and_check_npu_record());
    fixture.append_text("ops/alpha/op_kernel/alpha.cpp", "int edited = 1;\n");
    assert!(!rebuild_and_check_npu_record(), "a record of other bytes is replaced");
}
