//! Tells the root package's build script, which computes cache identities, where this crate's sources are.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=directory={}", std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it"));
}
