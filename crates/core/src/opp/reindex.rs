//! Rebuilds a tree's indexes, unless that would discard data which the generator does not know.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::index::BIN_LIST_KEYS;
use super::{VendorTree, generate_indexes, layout};

/// The keys that the generator writes for an operator of a binary index, and for an entry of its `binaryList`.
const OPERATOR_KEYS: &str =
    "dynamicRankSupport simplifiedKeyMode optionalInputMode optionalOutputMode params binaryList";
const BINARY_KEYS: &str = "coreType simplifiedKey multiKernelType binPath jsonPath";

impl VendorTree {
    /// Replaces every index with one made from the kernel JSONs.
    pub fn rebuild_indexes(&mut self) -> Result<()> {
        let generate_soc_indexes =
            |(soc, kernels): (String, _)| Ok((layout::get_index_directory(&soc), generate_indexes(&soc, &kernels)?));
        let generated_indexes: Vec<_> =
            self.read_kernel_jsons()?.into_iter().map(generate_soc_indexes).collect::<Result<_>>()?;
        let prefix = layout::get_index_directory("");
        let is_index = |path: &str| path.starts_with(&prefix) && path.ends_with(".json");
        for path in self.nodes.keys().filter(|path| is_index(path)) {
            // No loader can read an index that is not JSON, so replacing it loses nothing.
            if let Some(index) = self.read_file(path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
                check_index(&path[prefix.len()..], &index)
                    .with_context(|| format!("The index `{path}` cannot be rebuilt without loss"))?;
            }
        }
        self.nodes.retain(|path, _| !is_index(path));
        for (directory, texts) in generated_indexes {
            self.nodes.remove(&directory);
            for (name, text) in texts {
                self.insert_file(format!("{directory}/{name}"), text);
            }
        }
        Ok(())
    }
}

/// Fails if `index` has a key that the generator never writes. `relative_path` should be `<soc>/<file name>`.
fn check_index(relative_path: &str, index: &Value) -> Result<()> {
    let [_, name] = relative_path.split('/').collect::<Vec<_>>()[..] else {
        bail!("omni-pack writes indexes only directly in a SoC's directory");
    };
    let members = index.as_object().context("it is not a JSON object")?;
    if [layout::BINARY_INDEX, layout::RELOCATABLE_INDEX].contains(&name) {
        members.values().try_for_each(|operator| {
            check_keys(operator, OPERATOR_KEYS)?;
            check_entry_keys(&operator["binaryList"], BINARY_KEYS)
        })
    } else {
        check_keys(index, "binList")?;
        check_entry_keys(&index["binList"], &format!("{BIN_LIST_KEYS} binInfo"))
    }
}

fn check_entry_keys(list: &Value, allowed_keys: &str) -> Result<()> {
    list.as_array().into_iter().flatten().try_for_each(|entry| check_keys(entry, allowed_keys))
}

/// `allowed_keys` is separated by spaces.
fn check_keys(object: &Value, allowed_keys: &str) -> Result<()> {
    for key in object.as_object().into_iter().flat_map(|members| members.keys()) {
        ensure!(
            allowed_keys.split(' ').any(|allowed_key| allowed_key == key),
            "omni-pack does not know its key `{key}`"
        );
    }
    Ok(())
}
