//! The version of the packages that a workspace makes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use omni_core::digest::Hasher;
use omni_core::files;
use omni_core::process::create_command;
use semver::Version;

use super::config::VersionSpec;

pub(crate) fn resolve_version(spec: &VersionSpec, directory: &Path, cache_directory: &Path) -> Result<Version> {
    match spec {
        VersionSpec::Literal(text) => {
            text.trim().parse().ok().with_context(|| format!("`{text}` is not a version such as `1.2.0`"))
        }
        VersionSpec::Cargo { cargo } => {
            ensure!(*cargo, "write a version such as `\"1.2.0\"`, or `{{ cargo = true }}`");
            read_cargo_version(directory, cache_directory)
        }
    }
}

/// Runs `cargo metadata` only when a `Cargo.toml` that may define the version has changed.
fn read_cargo_version(directory: &Path, cache_directory: &Path) -> Result<Version> {
    let manifest = directory.join("Cargo.toml");
    let mut hasher = Hasher::default();
    hasher.update(fs_err::read(&manifest)?);
    directory
        .ancestors()
        .skip(1)
        .filter_map(|ancestor| std::fs::read(ancestor.join("Cargo.toml")).ok())
        .for_each(|text| hasher.update(text));
    let memo_path = cache_directory.join("cargo-version-v1").join(hasher.finish().to_string());
    if let Some(version) = std::fs::read_to_string(&memo_path).ok().and_then(|text| text.parse().ok()) {
        return Ok(version);
    }
    let mut cargo = create_command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline", "--manifest-path"]).arg(&manifest);
    let output = cargo.output().context("Failed to start `cargo`")?;
    ensure!(output.status.success(), "`cargo metadata` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    let metadata = cargo_metadata::MetadataCommand::parse(str::from_utf8(&output.stdout)?)?;
    let package = metadata.packages.into_iter().find(|package| package.manifest_path == manifest);
    let version = package.context("the `Cargo.toml` beside this file has no `[package]`")?.version;
    files::write_atomic(&memo_path, version.to_string(), 0o644)?;
    Ok(version)
}
