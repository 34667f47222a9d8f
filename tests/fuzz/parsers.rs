//! One valid sample for each hand-written parser.

use super::fuzz_file;
use crate::common::TestContext;
use crate::install::fixture::{InstallFixture, InstallerKind};
use crate::verify::case_files::{ATK_CASES, KERNEL_CASES, create_workspace};

const MANIFEST_PATH: &str = "manifests/scaled_add.toml";

#[test]
fn case_files() {
    let context = create_workspace(&[("ttk.csv", KERNEL_CASES), ("atk.json", ATK_CASES)]);
    fuzz_file(&context, "ops/scaled_add/ttk.csv", "check");
    fuzz_file(&context, "ops/scaled_add/atk.json", "check");
}

#[test]
fn shapes_and_preconditions() {
    let context = TestContext::new();
    context.run("init").assert_success();
    let manifest = r#"type="ScaledAdd"
socs=["ascend910b"]
cann=">=8.1, <9"
preconditions=["(d + 1) % 32 != 0 || n * 2 <= d / 4"]
inputs=[{name="x",dtype="half",shape="*rows n (d + 1)/2 d"}]
outputs=[{name="y",dtype="half",shape="*ones(rows) (n*(d - 1))"}]
"#;
    context.write(MANIFEST_PATH, manifest);
    fuzz_file(&context, MANIFEST_PATH, "plan");
}

#[test]
fn include_directives() {
    let context = TestContext::new();
    context.run("init").assert_success();
    let path = "ops/scaled_add/op_kernel/scaled_add.cpp";
    context.write("ops/scaled_add/op_kernel/a.h", "");
    context.write(
        path,
        "#define A \"a.h\"\n#define B(x) x\n#include B(A) // c\n#if __has_include(<b.h>) /* d */\n# include \\\n\"./a.h\"\n\
         #endif\nauto s = R\"x(#include)x\"; char c = '\"';\nif (TILING_KEY_IS(1)) {}\n",
    );
    fuzz_file(&context, path, "plan");
}

#[test]
fn inventories_and_patterns() {
    let context = TestContext::new();
    context.write("hosts", "[a]\nn[1:3]:22 ansible_user='op' x=\"1\" # c\n[b:children]\na\n[b:vars]\nansible_port=2\n");
    fuzz_file(&context, "hosts", "cluster hosts -i hosts");
    context.write("limit", "b[0:1]\n&a\n!~n[3-9]\nn*\n");
    fuzz_file(&context, "limit", "cluster hosts -i hosts --limit @limit");
    context.write(
        "hosts.yml",
        "all:\n  vars: &v {ansible_port: 22}\n  children:\n    a:\n      hosts:\n        n[1:3]: *v\n",
    );
    fuzz_file(&context, "hosts.yml", "cluster hosts -i hosts.yml");
    context.write(
        "hosts.json",
        r#"{"_meta":{"hostvars":{"n":{"ansible_port":22}}},"all":{"children":["a"]},"a":{"hosts":["n"]}}"#,
    );
    fuzz_file(&context, "hosts.json", "cluster hosts -i hosts.json");
}

#[test]
fn files_of_an_installed_vendor() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    let root = fixture.get_path("opp");
    fixture.run_install(&package, &format!("--install-path {} --register", root.display())).assert_success();
    let context = &fixture.context;
    fuzz_file(context, "opp/vendors/config.ini", "status --install-path opp");
    for path in ["version.info", "op_api/lib/libcust_opapi.so"] {
        fuzz_file(context, &format!("opp/vendors/acme/{path}"), "inspect opp/vendors/acme");
    }
}
