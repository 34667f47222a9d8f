//! Hazards in a build: their acceptance in the manifest, and those that depend on the host code.

use super::{KERNEL_PATH, MANIFEST_PATH, TILING_PATH, create_scaled_add_workspace, read_record};
use crate::common::{CommandOutput, TestContext};

const CASES: &str = "reference = \"reference.cpp\"\ncases = [{ dims = { rows = [2], d = 8 } }]";

fn find_line(context: &TestContext, path: &str, text: &str) -> usize {
    1 + context.read(path).lines().position(|line| line.contains(text)).unwrap()
}

#[test]
fn manifest_accepts_one_hazard_at_one_line() {
    let context = create_scaled_add_workspace(CASES);
    context.replace_text(MANIFEST_PATH, "[verify]", "[kernel]\noptions = [\"--cce-auto-sync=off\"]\n[verify]");
    context.replace_text(KERNEL_PATH, "alpha, count);\n        PipeBarrier<PIPE_V>();", "alpha, count);");
    let (manifest, line) = (context.read(MANIFEST_PATH), find_line(&context, KERNEL_PATH, " Add(y, x, bias"));
    let accept_hazard = |rule: &str, line: usize, reason: &str| {
        let hazard = format!("rule = '{rule}'\nfile = 'op_kernel/scaled_add.cpp'\nline = {line}\nreason = '{reason}'");
        context.write(MANIFEST_PATH, format!("{manifest}[[verify.hazards]]\n{hazard}\n"));
    };

    accept_hazard("synchronisation", line, " ");
    context.run("check").assert_failure().assert_stderr_contains("`reason` must say why");
    for (rule, line) in [("synchronisation", line - 1), ("overlap", line)] {
        accept_hazard(rule, line, "Another hazard");
        context.run("build").assert_failure().assert_stderr_contains("synchronisation is missing");
    }
    accept_hazard("synchronisation", line, "Measured on a \"910B\"");
    context.run("build").assert_success();
    let hazard = read_record(&context)["operators"][0]["hazards"][0].as_str().unwrap().to_owned();
    assert!(hazard.starts_with(&format!("{KERNEL_PATH}:{line}: `Add` reads")), "{hazard}");
    assert!(hazard.ends_with("Accepted in the manifest: Measured on a \"910B\""), "{hazard}");
}

#[test]
fn float_atomics_are_recorded_unless_deterministic_mode_has_another_tiling() {
    let context = create_scaled_add_workspace(CASES);
    let atomic_store = "DataCopyPad(y_[offset], y, MakeCopyParams(count));
        if (tiling_.rowCount != 2 || tiling_.columnCount != 8) { return yQueue_.FreeTensor(y); }
        SyncAll(); Duplicate(y, 0.0f, 8); PipeBarrier<PIPE_ALL>();
        SetAtomicAdd<float>(); DataCopyPad(y_, y, MakeCopyParams(1)); SetAtomicNone();";
    context.replace_text(KERNEL_PATH, "DataCopyPad(y_[offset], y, MakeCopyParams(count));", atomic_store);
    context.run("build").assert_success().assert_stderr_contains("adds floats to `y` atomically from cores 0 and 1");
    assert_eq!(read_record(&context)["operators"][0]["hazards"].as_array().unwrap().len(), 1);

    context.replace_text(
        TILING_PATH,
        "    return ge::GRAPH_SUCCESS;\n}\n} //",
        "if (context->GetDeterministic() == 1) { context->SetBlockDim(1); }\nreturn ge::GRAPH_SUCCESS;\n}\n} //",
    );
    context.run("build").assert_success().assert_output_excludes("atomically");
}

#[test]
fn tiling_crash_names_its_call_stack() {
    let context = create_scaled_add_workspace(CASES);
    let division = "auto divide = [](volatile int *divisor) { return 64 / *divisor; };
        divide(nullptr);
        ScaledAddTilingData tiling;";
    context.replace_text(TILING_PATH, "ScaledAddTilingData tiling;", division);
    let line = find_line(&context, TILING_PATH, "auto divide");
    let call_stack = format!("Segmentation fault at {TILING_PATH}:{line}, called from {TILING_PATH}:{}", line + 1);
    context.run("build").assert_failure().assert_stderr_contains(&call_stack);
}

#[test]
fn verification_fits_an_address_space_of_8_gb() {
    let context = create_scaled_add_workspace(CASES);
    let mut shell = context.create_program_command("sh");
    shell.args(["-c", "ulimit -v 8000000 && exec \"$0\" build", env!("CARGO_BIN_EXE_omni-pack")]);
    CommandOutput::capture(&mut shell).assert_success();
    assert_eq!(read_record(&context)["on"], "emulator");
}

#[test]
fn kernel_fault_names_its_call_stack() {
    let context = create_scaled_add_workspace(&CASES.replace("}]", "}, { dims = { rows = [1], d = 9 } }]"));
    let faults = "if (count == 8) { count += 1; } else { count /= count - 9; } DataCopyPad(y_[offset]";
    context.replace_text(KERNEL_PATH, "DataCopyPad(y_[offset]", faults);
    let [fault_line, caller_line, entry_line] = [faults, " CopyOut(offset, count);", "kernel.Process();"]
        .map(|text| format!("{KERNEL_PATH}:{}", find_line(&context, KERNEL_PATH, text)));
    let output = context.run("build").assert_failure();
    let output = output
        .assert_stderr_contains(&format!(")\n        called from {caller_line}\n        called from {entry_line}\n"));
    // Only x86-64 traps on a division by zero.
    if cfg!(target_arch = "x86_64") {
        output.assert_stderr_contains(&format!("by zero at {fault_line}, called from {caller_line}, called from"));
    }
}
