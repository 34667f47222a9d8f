//! Each tiling key's compile is scheduled and cached separately.

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::common::wait_until;

const BUILD_COMMAND: &str = "build --soc ascend910b";
const KERNEL_PATH: &str = "ops/add_one/op_kernel/add_one.cpp";
const TILING_PATH: &str = "ops/add_one/op_host/add_one_tiling.cpp";

/// An operator with two binaries of three tiling keys each.
fn create_fixture(manifest_text: &str) -> ToolkitFixture {
    let fixture = ToolkitFixture::new(&[UNIFIED_RELEASE]);
    fixture.add_operator("AddOne", manifest_text);
    let keys = "int keys[] = {TILING_KEY_IS(1), TILING_KEY_IS(2), TILING_KEY_IS(3), TILING_KEY_VAR};\n";
    fixture.append_text(KERNEL_PATH, keys);
    fixture
}

impl ToolkitFixture {
    /// The tiling key of each compile since the last call, and the number of compiles that were then running.
    fn read_compiles(&self) -> Vec<(u64, usize)> {
        let text = std::fs::read_to_string(self.toolkits[0].join("compiles")).unwrap_or_default();
        let fields = text.lines().filter_map(|line| line.split_once(' '));
        fields.map(|(key, running_count)| (key.parse().unwrap(), running_count.parse().unwrap())).collect()
    }

    /// Runs a build. Returns the sorted tiling keys that it compiled, and its report.
    #[track_caller]
    fn build_and_list_keys(&self, line: &str) -> (Vec<u64>, serde_json::Value) {
        std::fs::remove_file(self.toolkits[0].join("compiles")).ok();
        let report = self.run(&format!("{line} --json")).assert_success().parse_json();
        let mut keys: Vec<u64> = self.read_compiles().into_iter().map(|(key, _)| key).collect();
        keys.sort();
        (keys, report)
    }
}

#[test]
fn compiles_fill_but_never_exceed_job_and_memory_limits() {
    // With two binaries, more than two concurrent compiles are possible only as subtasks. Each reserves 1 GiB.
    let digests = [("-j 1 --memory 64G", 1), ("-j 4 --memory 64G", 4), ("-j 8 --memory 3G", 3)].map(
        |(limits, expected_count)| {
            let fixture = create_fixture("");
            fixture.set_fake_behavior(&format!("overlaps {expected_count}"));
            let (keys, report) = fixture.build_and_list_keys(&format!("{BUILD_COMMAND} {limits} --timeout 120"));
            assert_eq!(keys, [1, 1, 2, 2, 3, 3]);
            assert_eq!(fixture.read_compiles().into_iter().map(|(_, count)| count).max(), Some(expected_count));
            report["packages"][0]["sha256"].clone()
        },
    );
    assert_eq!([&digests[1], &digests[2]], [&digests[0]; 2]);
}

#[test]
fn edits_recompile_only_keys_whose_preprocessed_text_changed() {
    let fixture = create_fixture("[kernel]\ntiling_keys = [1, 2]");
    let rebuild = || fixture.build_and_list_keys(BUILD_COMMAND);
    assert_eq!(rebuild().0, [1, 1, 2, 2]);

    fixture.write(KERNEL_PATH, format!("// A comment.\n\n{}", fixture.read(KERNEL_PATH)));
    let (keys, report) = rebuild();
    assert_eq!((keys.len(), &report["actions"]["device_compiles_cached"]), (0, &4.into()));
    fixture.append_text(TILING_PATH, "int logic = 2;\n");
    assert_eq!(rebuild().0, [0; 0]);
    fixture.replace_text("manifests/add_one.toml", "[1, 2]", "[1, 2, 3]");
    assert_eq!(rebuild().0, [3, 3]);
    fixture.append_text(TILING_PATH, "const char *layout = \"tiling layout int field;\";\n");
    assert_eq!(rebuild().0, [1, 1, 2, 2, 3, 3]);
    fixture.append_text(KERNEL_PATH, "#if TILING_KEY_VAR == 2\nint only_two = 2;\n#endif\n");
    let (keys, incremental_report) = rebuild();
    assert_eq!(keys, [2, 2]);

    fixture.run("cache gc --max-size 0").assert_success();
    let (keys, clean_report) = rebuild();
    assert_eq!((keys.len(), &clean_report["packages"][0]["sha256"]), (6, &incremental_report["packages"][0]["sha256"]));
}

#[test]
fn added_tiling_key_branch_compiles_only_that_key() {
    let fixture = ToolkitFixture::new(&[UNIFIED_RELEASE]);
    fixture.add_operator("AddOne", "");
    let branches = "if (TILING_KEY_IS(1)) { total = 1; } else if (TILING_KEY_IS(2)) { total = 2; } // end\n";
    fixture.append_text(KERNEL_PATH, &format!("int total;\nvoid run() {{\n{branches}}}\n"));
    let rebuild = || fixture.build_and_list_keys(BUILD_COMMAND);
    assert_eq!(rebuild().0, [1, 1, 2, 2]);
    fixture.replace_text(KERNEL_PATH, "// end", "else if (TILING_KEY_IS(3)) { total = 3; } // end");
    assert_eq!(rebuild().0, [3, 3]);
    fixture.replace_text(KERNEL_PATH, "total = 2;", "total = 4;");
    let (keys, incremental_report) = rebuild();
    assert_eq!(keys, [2, 2]);
    fixture.run("cache gc --max-size 0").assert_success();
    assert_eq!(rebuild().1["packages"][0]["sha256"], incremental_report["packages"][0]["sha256"]);

    // The error is in a dead branch of keys 1 and 2, and key 3 compiles.
    fixture.replace_text(KERNEL_PATH, "total = 3;", "static_assert(TILING_KEY_VAR == 3, \"only key 3\");");
    fixture.run(BUILD_COMMAND).assert_failure().assert_stderr_contains("only key 3");
}

#[test]
fn soc_families_share_exactly_the_compiles_with_equal_keys() {
    let fixture = create_fixture("");
    fixture.add_operator("Differs", "[soc.ascend910_93.kernel]\ndefines = [\"SOC=a3\"]");
    let (keys, report) = fixture.build_and_list_keys("build --soc ascend910b,ascend910_93 -j 8 --memory 64G");
    assert_eq!(keys, [0, 0, 0, 0, 1, 1, 2, 2, 3, 3]);
    let actions = &report["actions"];
    assert_eq!([&actions["device_compiles_ran"], &actions["device_compiles_cached"]], [10, 6]);
    let plan = fixture.run("plan --soc ascend910b,ascend910_93 --json").assert_success().parse_json();
    assert_eq!([&actions["kernels_compiled"], &plan["kernel_compiles"]], [8, 8]);
}

#[test]
fn soc_difference_in_a_later_operator_reaches_the_package() {
    let fixture = ToolkitFixture::new(&[UNIFIED_RELEASE]);
    fixture.add_operator("Alike", "");
    fixture.write("ops/alike/op_kernel/alike.cpp", "int alike;\n");
    fixture.add_operator("Differs", "");
    fixture.set_fake_behavior("differs-by-soc");
    fixture.run(BUILD_COMMAND).assert_success();
    let tree = fixture.build_and_extract("--soc ascend910_93");
    let directory = format!("{TBE_DIRECTORY}/kernel/ascend910_93/differs");
    let names = tree.list_file_names(&directory);
    let objects = names.iter().filter(|name| name.ends_with(".o"));
    assert_eq!(
        objects.filter(|name| tree.read_text(&format!("{directory}/{name}")).contains("Ascend910_9391")).count(),
        2
    );
}

#[test]
fn interrupted_binary_keeps_its_finished_compiles() {
    let fixture = create_fixture("");
    fixture.set_fake_behavior("hangs-on-key 3");
    let mut command = fixture.create_toolkit_command(&format!("{BUILD_COMMAND} -j 1"));
    let mut build = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_until("tiling key 3 compiles", || fixture.read_compiles().iter().any(|(key, _)| *key == 3));
    kill_process(Pid::from_child(&build), Signal::INT).unwrap();
    assert!(!build.wait().unwrap().success());
    let finished_count = fixture.read_compiles().len() - 1;
    fixture.set_fake_behavior("nothing");
    assert!(finished_count >= 2);
    assert_eq!(fixture.build_and_list_keys(BUILD_COMMAND).0.len(), 6 - finished_count);
}

#[test]
fn killed_compile_is_retried_though_the_driver_exits_zero() {
    let fixture = create_fixture("");
    fixture.set_fake_behavior("compiler-killed-once");
    fixture.run(BUILD_COMMAND).assert_success().assert_stderr_contains("lack of memory");
    assert_eq!(fixture.read_compiles().len(), 7);
}

#[test]
fn binary_without_a_listed_tiling_key_is_left_out() {
    let fixture = create_fixture("[kernel]\ntiling_keys = [9]");
    fixture
        .run(BUILD_COMMAND)
        .assert_failure()
        .assert_stderr_contains("no binary of `AddOne` has any of its `tiling_keys`");
    fixture.append_text(KERNEL_PATH, "#define DT_float16 1\n#if DTYPE_X\nint half_key = TILING_KEY_IS(9);\n#endif\n");
    let tree = fixture.build_and_extract("--soc ascend910b");
    assert_eq!(tree.list_file_names(&format!("{TBE_DIRECTORY}/kernel/ascend910b/add_one")).len(), 2);
    let notes = tree.report["packages"][0]["notes"].to_string();
    assert!(notes.contains("Kernel AddOne #2 (float32) for ascend910b with CANN 9.0.0 is left out"), "{notes}");
}

#[test]
fn python_bytecode_goes_to_the_cache_only_if_the_toolkit_is_not_writable() {
    for is_writable in [false, true] {
        let fixture = create_fixture("");
        fixture.set_fake_behavior("environment");
        if is_writable {
            std::fs::create_dir_all(fixture.toolkits[0].join("python/site-packages")).unwrap();
        }
        fixture.run(BUILD_COMMAND).assert_success();
        let trace = std::fs::read_to_string(fixture.toolkits[0].join("trace")).unwrap();
        let variable = format!("PYTHONPYCACHEPREFIX={}/", fixture.get_cache_directory().display());
        assert_eq!(trace.contains(&variable), !is_writable, "{trace}");
    }
}

#[test]
fn driver_exception_reaches_the_summary() {
    let fixture = create_fixture("");
    fixture.set_fake_behavior("raises");
    fixture
        .run(BUILD_COMMAND)
        .assert_failure()
        .assert_stderr_contains("`asc_opc` failed: Exception: kernel type of tiling key 7 not found")
        .assert_output_excludes("Traceback");
}

#[test]
fn timings_list_each_compile_and_the_critical_path() {
    let fixture = create_fixture("");
    let (_, report) = fixture.build_and_list_keys(&format!("{BUILD_COMMAND} --timings"));
    let trace: serde_json::Value = serde_json::from_str(&fixture.read("dist/timings.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let compiles: Vec<_> = events.iter().filter(|event| event["cat"] == "device compile").collect();
    assert_eq!(compiles.len(), 6);
    let label = "Kernel AddOne #1 (float16) for ascend910b with CANN 9.0.0, tiling key 2 (dav-c220-vec)";
    assert!(compiles.iter().any(|event| event["name"] == label));
    assert_eq!(events.iter().filter(|event| event["ph"] == "X" && event["pid"] == 1).count(), report["actions"]["ran"]);

    fixture.append_text(KERNEL_PATH, "int edited = 1;\n");
    let (_, report) = fixture.build_and_list_keys(BUILD_COMMAND);
    let classes: Vec<_> = report["critical_path"].as_array().unwrap().iter().map(|span| &span["class"]).collect();
    assert_eq!(classes[..2], ["kernel", "pack"]);
    fixture.append_text(KERNEL_PATH, "int edited_again = 1;\n");
    let output = fixture.run(&format!("{BUILD_COMMAND} --timings=trace.json")).assert_success();
    output.assert_stdout_contains("Critical path:").assert_stdout_contains("6 device compiles ran, 0 cached");
    assert!(fixture.read("trace.json").contains(label));
}

#[test]
#[ignore = "needs buildbox-casd"]
fn remote_cache_serves_compiles_after_a_comment_edit() {
    let farm = crate::remote::farm::FarmFixture::new();
    let line = format!("{BUILD_COMMAND} --remote-cache {}", farm.get_url());
    let (uploader, reader) = (create_fixture(""), create_fixture(""));
    assert_eq!(uploader.build_and_list_keys(&format!("{line} --remote-upload")).0.len(), 6);
    reader.append_text(KERNEL_PATH, "// A comment.\n");
    let (keys, report) = reader.build_and_list_keys(&line);
    assert_eq!((keys.len(), &report["actions"]["device_compiles_cached"]), (0, &6.into()));
}
