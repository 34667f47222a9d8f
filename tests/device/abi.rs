//! The interface between a compiled kernel and the emulator.

use std::process::Command;

use omni_emulator::device::{Kernel, generate_instruction_header};

use crate::common::get_repository_path;

#[test]
fn instruction_header_matches_the_rust_tables() {
    let header_path = get_repository_path("crates/emulator/cpp/kernel/omni/instructions.h");
    let expected_text = generate_instruction_header();
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&header_path, &expected_text).unwrap();
    }
    assert!(
        std::fs::read_to_string(&header_path).unwrap() == expected_text,
        "`omni/instructions.h` is out of date; run this test with `INSTA_UPDATE=always` to regenerate it"
    );
}

#[test]
fn load_rejects_abi_version_1_with_a_rebuild_hint() {
    let directory = tempfile::tempdir().unwrap();
    let source = "extern \"C\" const unsigned long omni_kernel[6] = {1};\n";
    std::fs::write(directory.path().join("kernel.cpp"), source).unwrap();
    let arguments = ["-shared", "-fPIC", "kernel.cpp", "-o", "kernel.so"];
    assert!(Command::new("g++").current_dir(&directory).args(arguments).status().unwrap().success());

    let message = Kernel::load(directory.path().join("kernel.so")).unwrap_err().to_string();
    assert!(message.contains("kernel.so was compiled for another version of the emulator; rebuild"), "{message}");
}
