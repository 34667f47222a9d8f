//! Valid and invalid references in C++ and in Python.

use super::{create_scaled_add_workspace, list_packages, read_record};
use crate::common::TestContext;

const SUPPLIED_INPUT_CASES: &str = r#"inputs = { bias = "reference", x = { values = [1, -inf, nan, 0.25] } }
cases = [{ dims = { rows = [3], d = 9 }, attrs = { alpha = 0.5 } }]"#;

#[test]
fn cpp_reference_supplies_inputs_and_wildcard_elements() {
    let context = create_scaled_add_workspace(&format!("reference = \"own.cpp\"\n{SUPPLIED_INPUT_CASES}"));
    let reference = r#"#include "omni_reference.h"
        void inputs(omni::Case &c) { for (double &value : c.input("bias")) { value = 100 + 2 * c.random(1); } }
        void reference(omni::Case &c) {
            for (int i = 0; i < 27; ++i) { c.output("y")(i / 9, i % 9) = i == 4 ? omni::ANY : c.input("x")[i] + 50; }
        }"#;
    context.write("ops/scaled_add/own.cpp", reference);
    context.run("build").assert_success();
    assert_eq!(read_record(&context)["passed"], 1);

    context.replace_text("ops/scaled_add/own.cpp", "i < 27", "i < 28");
    context
        .run("build")
        .assert_failure()
        .assert_stderr_contains("the reference failed: `x` has 27 elements, so none at 27");
    context.replace_text("ops/scaled_add/own.cpp", "for (int i", "__builtin_trap(); for (int i");
    context.run("build").assert_failure().assert_stderr_contains("the reference crashed");
    context.replace_text("ops/scaled_add/own.cpp", "+ 50", "+ fifty");
    context.run("build").assert_failure().assert_stderr_contains("ops/scaled_add/own.cpp:4:");
}

#[test]
fn reference_path_resolves_repo_variable() {
    let context = create_scaled_add_workspace(
        "reference = \"${repo}/shared/any.cpp\"\ncases = [{ dims = { rows = [1], d = 8 } }]",
    );
    context.write("shared/any.cpp", context.read("ops/scaled_add/reference.cpp"));
    context.run("build").assert_success().assert_stdout_contains("1 check passed");
}

#[test]
fn reference_path_resolves_workspace_variable() {
    let context = create_scaled_add_workspace(
        "reference = \"${workspace}/own/any.cpp\"\ncases = [{ dims = { rows = [1], d = 8 } }]",
    );
    context.write("omni-pack.toml", context.read("omni-pack.toml") + "[sources]\nroot = '../repository'\n");
    context.copy_path(context.resolve_path("ops"), "../repository/ops");
    let expected_error = format!("there is no file `{}`", context.resolve_path("own/any.cpp").display());
    context.run("check").assert_failure().assert_stderr_contains(&expected_error);
    context.write("own/any.cpp", context.read("ops/scaled_add/reference.cpp"));
    context.run("build").assert_success().assert_stdout_contains("1 check passed");
}

#[test]
fn missing_python_is_reported_before_compilation() {
    let context = create_scaled_add_workspace(&format!("reference = \"reference.py\"\n{SUPPLIED_INPUT_CASES}"));
    context.write("ops/scaled_add/reference.py", "");
    let output = crate::common::CommandOutput::capture(
        context.create_command("build").env("OMNI_PACK_PYTHON", context.resolve_path("no-python")),
    );
    output.assert_failure().assert_stderr_contains("no-python` with NumPy").assert_stderr_contains("pip install numpy");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn python_reference_receives_arrays_and_errors_include_line_number() {
    let context = create_scaled_add_workspace(&format!("reference = \"reference.py\"\n{SUPPLIED_INPUT_CASES}"));
    let path = "ops/scaled_add/reference.py";
    context.write("ops/scaled_add/parts.py", "def half(values):\n    return values / 2\n");
    context.write(
        path,
        "import parts\n\ndef inputs(x, bias, *, alpha, rng):\n    return {'bias': rng.permutation(len(bias))}\n\n\
         def reference(x, bias, *, alpha):\n    print('noise')\n    \
         assert sorted(bias) == list(range(9)) and alpha == 0.5\n    \
         return x + parts.half(bias)\n",
    );
    context.run("build").assert_success();
    assert_eq!(read_record(&context)["passed"], 1);

    context.replace_text("ops/scaled_add/parts.py", "/ 2", "/ 3");
    context.run("build").assert_failure().assert_stderr_contains("output `y`");
    context.replace_text(path, "return x +", "return x[0] +");
    context.run("build").assert_failure().assert_stderr_contains("`y` has the shape [9]; the manifest declares [3, 9]");
    context.replace_text(path, "parts.half", "parts.third");
    context.run("build").assert_failure().assert_stderr_contains("ops/scaled_add/reference.py:9: AttributeError");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn python_reference_receives_named_inputs_and_bundles_only_imports() {
    let context = create_scaled_add_workspace(
        "reference = \"reference.py\"\ncases = [{ dims = { rows = [1], d = 8 }, attrs = { alpha = 3 } }]",
    );
    let path = "ops/scaled_add/reference.py";
    context.write("ops/scaled_add/private.py", "TOKEN = 'not for the release'");
    context.write(path, "\u{feff}# 参考实现\r\ndef reference(bias, x, alpha):\r\n    return x + alpha * bias\r\n");
    context.run("build").assert_success();
    assert!(!context.read(format!("{}.cases.json", list_packages(&context)[0].display())).contains("TOKEN"));

    context.replace_text(
        super::MANIFEST_PATH,
        "alpha = 3 } }",
        "alpha = 3 } }, { dims = { rows = [1], d = 8 }, attrs.alpha = -inf }",
    );
    context.run("build").assert_success().assert_stdout_contains("2 checks passed");

    context.replace_text(path, "x + alpha", "1j + x + alpha");
    context.run("build").assert_failure().assert_stderr_contains("of complex128; expected real numbers");
    context.write(path, b"\xff\xfed\0e\0f\0");
    context.run("build").assert_failure().assert_stderr_contains("reference.py` is not UTF-8 text");
}

#[test]
fn cpp_reference_accepts_bom_crlf_and_unicode_path() {
    let context = TestContext::new();
    context.run("init '算子 库'").assert_success();
    let path = "算子 库/ops/scaled_add/reference.cpp";
    let text = format!("\u{feff}{}", context.read(path).replace('\n', "\r\n"));
    context.write("算子 库/ops/scaled_add/参考 实现.cpp", [text.as_bytes(), b"// \xb2\xce\xbf\xbc\r\n"].concat());
    context.replace_text("算子 库/manifests/scaled_add.toml", "reference.cpp", "参考 实现.cpp");
    context.run("-C '算子 库' build").assert_success().assert_stdout_contains("9 checks passed");
}

const ONE_CASE: &str =
    "reference = \"reference.py\"\ncases = [{ dims = { rows = [1], d = 8 }, attrs = { alpha = 3 } }]";

#[test]
#[ignore = "needs Python with NumPy"]
fn python_reference_loads_sibling_packages_and_data_files() {
    let context = create_scaled_add_workspace(ONE_CASE);
    context.write("ops/scaled_add/golden/__init__.py", "from .gain import GAIN\n");
    context.write(
        "ops/scaled_add/golden/gain.py",
        "from pathlib import Path\nGAIN = (Path(__file__).parent / 'data' / f'gain_{1}.bin').read_bytes()[1]\n",
    );
    context.write("ops/scaled_add/golden/data/gain_1.bin", [0xff, 1]);
    context.write("ops/scaled_add/offset.txt", "0");
    context.write("ops/scaled_add/notes.txt", "TOKEN");
    context.write(
        "ops/scaled_add/reference.py",
        "from golden import GAIN\ndef reference(x, bias, alpha):\n    \
         return x + GAIN * alpha * bias + int(open('offset.txt').read())\n",
    );
    context.run("build").assert_success().assert_stdout_contains("1 check passed");
    let package = list_packages(&context).remove(0);
    assert!(!context.read(format!("{}.cases.json", package.display())).contains("TOKEN"));
    context.write("ops/scaled_add/golden/data/gain_1.bin", [0xff, 2]);
    context.run("build").assert_failure().assert_stderr_contains("output `y`");
    context.run(&format!("verify '{}'", package.display())).assert_success();
}

#[test]
#[ignore = "needs Python with NumPy"]
fn python_reference_reruns_when_external_file_changes() {
    // `--explain` compares with the cache's last run of the same label, so the cache is private.
    let context = super::add_scaled_add(crate::common::TestContext::with_empty_cache(), ONE_CASE);
    let directory = context.get_home_directory().join("external");
    context.write(directory.join("golden.py"), "GAIN = 1\n");
    context.write(directory.join("offset.txt"), "0");
    let reference = format!(
        "import os, sys\nROOT = {directory:?}\nsys.path.append(ROOT)\nimport golden\n\
         def reference(x, bias, alpha):\n    \
         offset = int(open(ROOT + '/offset.txt').read()) + os.path.exists(ROOT + '/sub/flag')\n    \
         return x + golden.GAIN * alpha * bias + offset\n"
    );
    context.write("ops/scaled_add/reference.py", reference);
    std::fs::create_dir(directory.join("sub")).unwrap();
    context.run("build").assert_success();
    for (name, changed_text, original_text) in [("golden.py", "GAIN = 2\n", "GAIN = 1\n"), ("offset.txt", "1", "0")] {
        context.write(directory.join(name), changed_text);
        context
            .run("build --explain")
            .assert_failure()
            .assert_stderr_contains("output `y`")
            .assert_stderr_contains("outside its private directory changed");
        context.write(directory.join(name), original_text);
        context.run("build").assert_success();
        context.run("build").assert_success().assert_stdout_contains("0 actions ran");
    }
    context.write(directory.join("sub/flag"), "");
    context.run("build").assert_failure().assert_stderr_contains("output `y`");
}
