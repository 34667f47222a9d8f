//! The outputs of an action: files by digest, symlinks and directories.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Component, Path};
use std::time::Duration;

use anyhow::{Result, ensure};
use omni_core::digest::Digest;
use serde::{Deserialize, Serialize};

use crate::stamp::FileStamp;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputNode {
    File {
        digest: Digest,
        executable: bool,
    },
    #[serde(rename = "Link")]
    Symlink(String),
    Directory,
}

/// The result of an action that succeeded.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ActionOutputs {
    /// By path in the private directory.
    pub nodes: BTreeMap<String, OutputNode>,
    /// The digest of the combined stdout and stderr, or `None` if they were empty.
    pub log: Option<Digest>,
    pub duration: Duration,
    #[serde(rename = "peak_memory")]
    pub peak_memory_bytes: u64,
    /// False if the action created [`super::DO_NOT_CACHE_FILE`].
    pub cacheable: bool,
    #[serde(default)]
    pub discovered_inputs: DiscoveredInputs,
}

/// The state of the paths that an action read outside its private directory.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DiscoveredInputs {
    /// `None` for an absent path.
    pub states: BTreeMap<String, Option<(FileStamp, Digest)>>,
    /// A tool with the same identity at another path would read other paths.
    pub tool_paths: Vec<String>,
    pub is_machine_specific: bool,
}

impl ActionOutputs {
    /// Whether the result is valid on any machine whose tools have the same identities.
    pub(crate) fn is_shareable(&self) -> bool {
        self.cacheable && !self.discovered_inputs.is_machine_specific
    }

    /// Iterates over the node at `path`, named `""`, and its descendants, named relative to `path`.
    pub(crate) fn iter_subtree<'a>(&'a self, path: &str) -> impl Iterator<Item = (&'a str, &'a OutputNode)> + use<'a> {
        let prefix = format!("{path}/");
        let descendants = self.nodes.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        let descendants = descendants.map_while(move |(name, node)| Some((name.strip_prefix(&prefix)?, node)));
        self.nodes.get(path).map(|node| ("", node)).into_iter().chain(descendants)
    }

    pub(crate) fn list_blobs(&self) -> impl Iterator<Item = Digest> {
        let get_file_digest =
            |node: &OutputNode| if let OutputNode::File { digest, .. } = node { Some(*digest) } else { None };
        self.nodes.values().filter_map(get_file_digest).chain(self.log)
    }
}

/// Joins relative paths, either of which may be empty.
pub fn join_paths(directory: &str, relative_path: &str) -> String {
    let separator = if directory.is_empty() || relative_path.is_empty() { "" } else { "/" };
    [directory, separator, relative_path].concat()
}

/// Whether `path` is relative and has no `..` component.
pub(crate) fn is_contained_path(path: &str) -> bool {
    Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Fails if `target`, of a symlink `depth` levels below the directory `output`, resolves outside `output`.
pub(crate) fn check_output_symlink(name: &str, target: &str, depth: usize, output: &str) -> Result<()> {
    let descending_path = target.trim_start_matches("../");
    let parent_count = (target.len() - descending_path.len()) / "../".len();
    ensure!(
        parent_count < depth && is_contained_path(descending_path),
        "the link `{name}` points out of the output `{output}`, to `{target}`"
    );
    Ok(())
}
