//! Joins definitions into one source, since parsing the headers, linking and loading cost ten times a definition's own code.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

use super::include_scan::IncludeClosure;
use crate::plan::SourceCache;
use crate::workspace::CompileSettings;

/// Text that shows that a definition needs its own namespace `optiling` or `ge`, which a batch would hide.
const FUNCTION_MARKERS: [&str; 3] = ["SetTiling", "SetInfer", "namespace optiling"];

/// What the definitions of a batch have in common.
#[derive(PartialEq, Eq, Hash)]
struct BatchKey {
    include_lines: Vec<String>,
    /// The repository's headers that `include_lines` reach.
    header_paths: BTreeSet<String>,
    options: Vec<String>,
}

/// A definition whose only directives are includes before its code, so that it can share a source with others.
pub(super) struct BatchMember {
    key: BatchKey,
    code: String,
    pub op_types: Vec<String>,
}

impl BatchMember {
    /// Returns `None` if the definition, which is the first file of `closure` and registers `op_types`, must be compiled alone.
    pub(super) fn read(
        sources: &SourceCache,
        closure: &IncludeClosure,
        compile: &CompileSettings,
        op_types: Vec<String>,
    ) -> Option<Self> {
        let text = String::from_utf8_lossy(&sources.read_file(&closure.files[0]).ok()?.bytes).into_owned();
        let (mut include_lines, mut code) = (Vec::new(), String::new());
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
            if !line.starts_with('#') {
                code.extend([line, "\n"]);
            } else if line.starts_with("#include") && !line.contains("/*") && !code.contains('{') {
                include_lines.push(line.split("//").next()?.trim_end().to_owned());
            } else {
                return None;
            }
        }
        if FUNCTION_MARKERS.iter().any(|marker| code.contains(marker)) {
            return None;
        }
        let header_paths = closure.files.iter().skip(1).cloned().collect();
        let key = BatchKey { include_lines, header_paths, options: compile.options.clone() };
        Some(Self { key, code, op_types })
    }
}

/// Groups the indices of `members` into batches of two to `max_size` definitions, in which no type occurs twice.
pub(super) fn group_members<'a>(
    members: impl Iterator<Item = (usize, &'a BatchMember)>,
    max_size: usize,
) -> Vec<Vec<usize>> {
    let mut groups = IndexMap::<&BatchKey, Vec<usize>>::new();
    let mut op_types = HashSet::new();
    for (index, member) in members {
        if member.op_types.iter().all(|op_type| op_types.insert(op_type)) {
            groups.entry(&member.key).or_default().push(index);
        }
    }
    let batches = groups.values().flat_map(|group| group.chunks(group.len().div_ceil(group.len().div_ceil(max_size))));
    batches.filter(|batch| batch.len() > 1).map(<[usize]>::to_vec).collect()
}

/// Returns the source of a batch, which is compiled in the directory and with the settings of the first of `members`.
/// Each definition has its own namespace, because their constants and helper functions often have the same names.
pub(super) fn generate_batch_source(members: &[&BatchMember]) -> String {
    let mut text = members[0].key.include_lines.join("\n") + "\n";
    for (index, BatchMember { code, .. }) in members.iter().enumerate() {
        text += &format!("namespace omni_batch_{index} {{\nnamespace ops {{ using namespace ::ops; }}\n{code}\n}}\n");
    }
    text
}
