//! Copies an action's declared outputs into the cache.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::outputs::{OutputNode, check_output_symlink, join_paths};
use crate::{Cache, FailureReason};

/// Stores each path of `outputs`, relative to `directory`, in `cache`. Fails if one is missing or an empty file.
pub(crate) fn collect_outputs(
    cache: &Cache,
    directory: &Path,
    outputs: &[String],
) -> Result<BTreeMap<String, OutputNode>, FailureReason> {
    let mut nodes = BTreeMap::new();
    for output in outputs {
        let path = directory.join(output);
        let metadata = path.metadata().map_err(|_| FailureReason::MissingOutput(output.clone()))?;
        if metadata.is_file() && metadata.len() == 0 {
            return Err(FailureReason::EmptyOutput(output.clone()));
        }
        nodes.insert(output.clone(), store_node(cache, &path, &metadata)?);
        if metadata.is_dir() {
            collect_directory(cache, &path, output, &mut nodes)?;
        }
    }
    Ok(nodes)
}

fn collect_directory(
    cache: &Cache,
    directory: &Path,
    output: &str,
    nodes: &mut BTreeMap<String, OutputNode>,
) -> Result<()> {
    for entry in walkdir::WalkDir::new(directory).min_depth(1) {
        let entry = entry?;
        let name = join_paths(output, require_utf8(entry.path().strip_prefix(directory)?)?);
        let node = if entry.path_is_symlink() {
            let target = fs_err::read_link(entry.path())?;
            let target = require_utf8(&target)?;
            check_output_symlink(&name, target, entry.depth(), output)?;
            OutputNode::Symlink(target.into())
        } else {
            store_node(cache, entry.path(), &fs_err::metadata(entry.path())?)?
        };
        nodes.insert(name, node);
    }
    Ok(())
}

fn store_node(cache: &Cache, path: &Path, metadata: &std::fs::Metadata) -> Result<OutputNode> {
    if metadata.is_dir() {
        Ok(OutputNode::Directory)
    } else if metadata.is_file() {
        Ok(OutputNode::File { digest: cache.store_file(path)?, executable: metadata.permissions().mode() & 0o100 != 0 })
    } else {
        bail!("the output `{}` is not a file, a directory or a link", path.display())
    }
}

fn require_utf8(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the name `{}` is not UTF-8", path.display()))
}
