//! Runs Huawei's installer into a private directory.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use omni_core::process::create_command;
use omni_core::target::CannVersion;

use super::{Toolkit, find_toolkit_roots};

/// Installs `package`, a `.run` or a `.zip` that holds one, as the new directory `prefix`. The installer's `--quiet`
/// accepts the licence, so the user must have done so. After a failure `prefix` is deleted and `log` has the cause.
pub fn install_toolkit(package: &Path, release: &CannVersion, prefix: &Path, log_file: &Path) -> Result<Toolkit> {
    let parent = omni_core::files::get_parent_directory(prefix);
    fs_err::create_dir_all(parent)?;
    // The installer unpacks gigabytes, too much for a small `/tmp`, and writes state to `HOME` that other
    // installers would read.
    let temp_directory = tempfile::tempdir_in(parent)?;
    let installer = extract_installer(package, temp_directory.path())?;
    fs_err::create_dir(prefix)?;
    let result = run_installer(&installer, prefix, temp_directory.path(), log_file).and_then(|()| {
        let root = find_toolkit_roots(prefix)
            .into_iter()
            .next()
            .context("the installer reported success but left no toolkit")?;
        let toolkit = Toolkit::open(&root)?;
        ensure!(release.is_prefix_of(&toolkit.release), "the package holds CANN {}", toolkit.release);
        toolkit.check_complete()?;
        Ok(toolkit)
    });
    if result.is_err() {
        omni_exec::remove_directory(prefix);
    }
    result.with_context(|| format!("Failed to install CANN {release}; the installer's log is `{}`", log_file.display()))
}

fn run_installer(installer: &Path, prefix: &Path, temp_directory: &Path, log_file: &Path) -> Result<()> {
    let log_file = fs_err::File::create(log_file)?.into_file();
    let mut command = create_command("bash");
    command.arg(installer).arg(format!("--install-path={}", prefix.display())).args(["--full", "--force", "--quiet"]);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .envs([("HOME", temp_directory), ("TMPDIR", temp_directory)]);
    command.current_dir(temp_directory).stdin(Stdio::null()).stdout(log_file.try_clone()?).stderr(log_file);
    let status = command.status().context("Failed to run `bash`")?;
    ensure!(status.success(), "the installer failed ({status})");
    Ok(())
}

fn extract_installer(package: &Path, temp_directory: &Path) -> Result<PathBuf> {
    let mut file = fs_err::File::open(package)?;
    let mut magic = Vec::new();
    file.by_ref().take(2).read_to_end(&mut magic)?;
    if magic != b"PK" {
        return Ok(std::path::absolute(package)?);
    }
    let mut archive = zip::ZipArchive::new(file)?;
    let installer = temp_directory.join("installer.run");
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        if entry.name_raw().ends_with(b".run") {
            std::io::copy(&mut entry, &mut fs_err::File::create(&installer)?)?;
            return Ok(installer);
        }
    }
    bail!("`{}` holds no `.run` file", package.display())
}
