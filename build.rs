//! Computes the cache identity of each crate that implements actions. See `src/toolchain/identity/mod.rs`.

#[path = "src/toolchain/identity/digest.rs"]
mod digest;

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=Cargo.lock");
    let lock_file = std::fs::read_to_string("Cargo.lock")?;
    let locate_crate = |name: &str| {
        let directory = std::env::var_os(format!("DEP_{}_DIRECTORY", to_variable_name(name)));
        directory.or((name == "omni-pack").then(|| ".".into())).map(PathBuf::from)
    };
    for name in ["omni-cann", "omni-emulator", "omni-package", "omni-pack"] {
        let (identity, directories) = digest::compute_identity(name, &lock_file, locate_crate)?;
        directories.iter().for_each(|directory| println!("cargo::rerun-if-changed={}", directory.display()));
        println!("cargo::rustc-env={}_IDENTITY={identity}", to_variable_name(name));
    }
    Ok(())
}

fn to_variable_name(crate_name: &str) -> String {
    crate_name.to_uppercase().replace('-', "_")
}
