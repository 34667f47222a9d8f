//! Writes a package's tree, with the installer's generated files, and syncs it to disk.

use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::Result;
use omni_core::files;
use omni_core::opp::layout;

use super::InstallReceipt;
use super::filesystem::{create_directories, set_mode, sync_tree};
use super::installed::{PACKAGE_RECORD, RECEIPT_PATH};
use crate::PackageFile;

/// Extracts `package` into `directory`, which will be renamed to `target`.
pub(super) fn write_tree(
    package: &PackageFile,
    receipt: &InstallReceipt,
    directory: &Path,
    target: &Path,
) -> Result<()> {
    package.extract_with_callback(directory, start_writeback)?;
    let generated_files = [
        (PACKAGE_RECORD, package.metadata.to_line()?, 0o644),
        (RECEIPT_PATH, serde_json::to_string(receipt)? + "\n", 0o644),
        (layout::SET_ENV_SCRIPT, render_set_env_script(target), 0o755),
    ];
    for (path, text, mode) in generated_files {
        let path = directory.join(path);
        create_directories(files::get_parent_directory(&path))?;
        fs_err::write(&path, text)?;
        set_mode(&path, mode)?;
    }
    sync_tree(directory)
}

/// Starts the writeback of `file` while other files are extracted. It is only a hint: the sync reports any failure.
fn start_writeback(file: &std::fs::File) {
    // SAFETY: the descriptor is open, and the call takes no pointer.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Safe under `set -u` and when sourced twice, and it leaves no empty element, which would mean the current directory.
fn render_set_env_script(target: &Path) -> String {
    let format_export = |name: &str, directory: &Path| {
        let directory = format!("'{}'", directory.to_string_lossy().replace('\'', r"'\''"));
        format!(
            "case \":${{{name}:-}}:\" in\n*:{directory}:*) ;;\n\
             *) export {name}={directory}\"${{{name}:+:${name}}}\" ;;\nesac\n"
        )
    };
    let (vendor_export, library_export) =
        (format_export("ASCEND_CUSTOM_OPP_PATH", target), format_export("LD_LIBRARY_PATH", &target.join("op_api/lib")));
    format!("#!/bin/bash\n{vendor_export}{library_export}")
}
