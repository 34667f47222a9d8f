//! The last step of a build.

use omni_core::opp::layout;
use omni_core::target::Arch;
use omni_package::{Compression, PackageFile};

use super::fixture::{self, PackageBuilder, quote_path, snapshot_directory};
use crate::common::{CommandOutput, TestContext};

fn create_builder() -> PackageBuilder {
    PackageBuilder::new("acme", "1.2.0", &["Add", "Mul"])
}

#[test]
fn shell_installer_installs_complete_vendor_tree() {
    let context = TestContext::new();
    let package = create_builder().build_package(&context);
    let name = format!("custom_opp_acme-1.2.0-cann8.1.RC1-ascend910b-linux_{}.run", Arch::HOST);
    assert!(package.ends_with(name));
    let install_path_argument = format!("--install-path={}", context.resolve_path("opp").display());
    CommandOutput::capture(
        context.create_program_command("sh").arg(&package).args(["--quiet", &install_path_argument]),
    )
    .assert_success()
    .assert_stdout_contains("SUCCESS");

    let tree = snapshot_directory(&context.resolve_path("opp/vendors/acme"));
    let info = "custom_opp_compiler_version=7.7.0.1.238\nvendor=acme\n\
                package_version=1.2.0\ncann_release=8.1.RC1\nsoc=ascend910b\n";
    assert_eq!(String::from_utf8_lossy(&tree["version.info"]), info);
    assert_eq!(tree[layout::TILING_LINK], format!("-> {}", layout::get_tiling_link_target(Arch::HOST)).as_bytes());
    let index = omni_core::opp::BinaryIndex::parse(&tree[&layout::get_binary_index_path("ascend910b")]).unwrap();
    let binary = index.find_binary("Mul/d=0,p=1/0,2/0,2").unwrap();
    assert!(tree.contains_key(&format!("{}/{}", layout::KERNEL_DIRECTORY, binary.bin_path)));
    let operators = omni_core::opp::parse_ops_info(&tree[&layout::get_ops_info_path("ascend910b")]).unwrap();
    assert!(operators.iter().eq(create_builder().spec.operators.iter().map(|operator| &operator.info)));

    let inspect_output = context.run(&format!("inspect {}", quote_path(&package))).assert_success();
    inspect_output
        .assert_stdout_contains("glibc 2.17")
        .assert_stdout_contains("valid, by the trusted key")
        .assert_stdout_contains("Mul       ascend910b  2         float16, float32");
}

#[test]
fn package_bytes_are_independent_of_directory_and_thread_count() {
    for compression in [Compression::Gzip, Compression::Zstd] {
        let pack = |directory: &str, thread_count: &str| {
            let context = TestContext::new();
            let large_builder = create_builder()
                .with_edit(|build| (build.trailing_bytes, build.spec.compression) = (vec![7; 700_000], compression));
            large_builder.write_inputs(&context, directory);
            let mut command = context.create_command("step pack spec.json");
            CommandOutput::capture(
                command.current_dir(context.resolve_path(directory)).env("RAYON_NUM_THREADS", thread_count),
            )
            .assert_success();
            std::fs::read(context.resolve_path(directory).join("out.run")).unwrap()
        };
        assert!(pack("a", "1") == pack("another/directory", "5"));
    }
}

#[test]
fn content_digest_excludes_only_the_version() {
    let context = TestContext::new();
    let compute_content_digest =
        |build: PackageBuilder| PackageFile::open(&build.build_package(&context)).unwrap().metadata.content_digest;
    let base_digest = compute_content_digest(create_builder());
    assert_eq!(
        base_digest,
        compute_content_digest(
            create_builder().with_edit(|build| build.identity_mut().version = "1.3.0-nightly.1".parse().unwrap())
        )
    );
    assert_ne!(base_digest, compute_content_digest(create_builder().with_edit(|build| build.trailing_bytes.push(0))));
    assert_ne!(
        base_digest,
        compute_content_digest(
            create_builder().with_edit(|build| build.identity_mut().compiler_version = Some("7.7.1".into()))
        )
    );
}

#[test]
fn pack_step_rejects_tree_that_mismatches_spec() {
    let info = fixture::create_operator_info("Mul", &["float16", "float32"]);
    let binary = &info.list_binaries()[1].name;
    let object = format!("b/tree/{}", layout::get_kernel_object_path("ascend910b", "mul", binary));
    let json = format!("b/tree/{}", layout::get_kernel_json_path("ascend910b", "mul", binary));
    let assert_rejected = |message: &str, corrupt_tree: &dyn Fn(&TestContext)| {
        let context = TestContext::new();
        create_builder().write_inputs(&context, "b");
        corrupt_tree(&context);
        fixture::run_pack_step(&context, "b").assert_failure().assert_stderr_contains(message);
        assert!(!context.resolve_path("b/out.run").exists());
    };
    let remove_file = |context: &TestContext, path: &str| std::fs::remove_file(context.resolve_path(path)).unwrap();
    assert_rejected("`Mul` has no usable binary for (float32, float32) on ascend910b", &|context| {
        remove_file(context, &json)
    });
    assert_rejected("is missing", &|context| remove_file(context, &object));
    assert_rejected("does not have the SHA-256", &|context| {
        context.write(&object, fixture::create_elf(0x1029, &[], None, b"other"))
    });
    assert_rejected("does not export `aclnnDiv`", &|context| {
        context.replace_text("b/spec.json", "aclnnMul", "aclnnDiv")
    });
    assert_rejected("_relocatable.json", &|context| {
        context.replace_text("b/spec.json", "\"relocatable\":false", "\"relocatable\":true")
    });
    assert_rejected("no operator declares", &|context| {
        context.replace_text("b/spec.json", "\"kernel\":true", "\"kernel\":false")
    });
    assert_rejected("is not a host library", &|context| {
        context.replace_text("b/spec.json", "\"emulated\":false", "\"emulated\":true")
    });
}

#[test]
fn pack_step_accepts_operator_without_kernel() {
    let context = TestContext::new();
    let package =
        create_builder().with_edit(|build| build.spec.operators[0].has_kernel = false).build_package(&context);
    let inspect_output = context.run(&format!("inspect --json {}", quote_path(package))).assert_success().parse_json();
    assert_eq!(
        inspect_output["operators"].as_array().unwrap().iter().map(|op| &op["type"]).collect::<Vec<_>>(),
        ["Mul"]
    );
}
