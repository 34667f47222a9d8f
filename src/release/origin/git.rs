//! Compares a git worktree with its commit. Nothing here reads the repository's index, whose flags can hide a change.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use omni_core::process::{ChildCommand, create_command};

/// Settings under which git would skip the comparison of some files, or store a temporary index in the repository.
const DISABLED_SETTINGS: [&str; 5] =
    ["core.fsmonitor", "core.ignoreStat", "core.sparseCheckout", "core.splitIndex", "core.untrackedCache"];
const SUBMODULE_MODE: &str = "160000";

/// A file that differs from the commit.
pub(super) struct WorktreeChange {
    /// The two characters of `git status --porcelain`.
    pub status: String,
    pub path: PathBuf,
}

/// The absolute paths of a commit's files and symbolic links, and of the worktrees that contain them.
pub(super) struct CommitListing {
    /// The top directory, then every submodule that is checked out.
    pub worktrees: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
}

pub(super) fn find_top_directory(directory: &Path) -> Result<PathBuf> {
    run_git(directory, &["rev-parse", "--show-toplevel"]).map(PathBuf::from)
}

/// Lists `HEAD` of the worktree `top_directory` and of its submodules.
pub(super) fn list_commit(top_directory: &Path) -> Result<CommitListing> {
    let mut listing = CommitListing { worktrees: vec![top_directory.into()], files: Vec::new() };
    for line in run_git(top_directory, &["ls-tree", "-r", "-z", "HEAD"])?.split_terminator('\0') {
        let path = top_directory.join(line.split_once('\t').context("`git ls-tree` printed no path")?.1);
        if !line.starts_with(SUBMODULE_MODE) {
            listing.files.push(path);
        } else if path.join(".git").exists() {
            let submodule = list_commit(&path)?;
            listing.worktrees.extend(submodule.worktrees);
            listing.files.extend(submodule.files);
        }
    }
    Ok(listing)
}

/// Lists the modified, missing and untracked files of the worktree `top_directory` and of its submodules.
pub(super) fn list_changes(top_directory: &Path) -> Result<Vec<WorktreeChange>> {
    let mut changes = Vec::new();
    for worktree in list_commit(top_directory)?.worktrees {
        // A new index has no `assume-unchanged` or `skip-worktree` flag and no timestamp, so git reads every file.
        let index_directory = tempfile::tempdir().context("Failed to create a temporary directory")?;
        let run_with_new_index = |arguments: &[&str]| {
            let mut command = create_git_command(&worktree);
            read_stdout(command.env("GIT_INDEX_FILE", index_directory.path().join("index")).args(arguments))
        };
        run_with_new_index(&["read-tree", "--no-recurse-submodules", "HEAD"])?;
        let arguments =
            ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"];
        for line in run_with_new_index(&arguments)?.split_terminator('\0') {
            let (status, path) = line.split_at_checked(3).context("`git status` printed no path")?;
            changes.push(WorktreeChange { status: status[..2].into(), path: worktree.join(path) });
        }
    }
    Ok(changes)
}

pub(super) fn run_git(directory: &Path, arguments: &[&str]) -> Result<String> {
    read_stdout(create_git_command(directory).args(arguments))
}

fn create_git_command(directory: &Path) -> ChildCommand {
    let mut command = create_command("git");
    // A hook's variables would point git at another checkout.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    // `git replace` would give the commit's hash another tree.
    command.arg("--no-replace-objects").arg("-C").arg(directory);
    for setting in DISABLED_SETTINGS {
        // An empty value is false, also for versions of git in which `core.fsmonitor` names a program.
        command.arg("-c").arg(format!("{setting}="));
    }
    command
}

fn read_stdout(command: &mut ChildCommand) -> Result<String> {
    let output = command.output().context("Failed to start `git`")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}
