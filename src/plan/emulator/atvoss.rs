//! Finds the sources of atvoss's tiling library. A toolkit has it compiled, and a checkout of opbase has it beside the
//! headers that an operator includes.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::compiler::collect_workspace_source;
use crate::plan::context::ActionPlanner;
use crate::workspace::HostSettings;

const SCHEDULE_KINDS: [&str; 3] = ["elewise", "broadcast", "reduce"];
/// The source path of the copies.
const STAGED_DIRECTORY: &str = ".atvoss";
const MISSING_SOURCE_TEXT: &str = "#error the compiled tiling library of atvoss is not emulated; \
                                   take its headers from a checkout of opbase, which has its sources\n";

/// The sources that the tiling code of `host` needs, and does not list itself.
pub(super) fn list_tiling_sources(planner: &ActionPlanner, host: &HostSettings) -> Result<Vec<String>> {
    let mut included_paths = Vec::new();
    for source in &host.tiling {
        let tree = collect_workspace_source(planner, Some(source), &host.compile)?;
        included_paths.extend(tree.files.keys().filter(|path| path.contains("_tiling.")).cloned());
    }
    let mut sources = Vec::new();
    for kind in SCHEDULE_KINDS {
        let find_file = |extension: &str| {
            let suffix = format!("atvoss/{kind}/{kind}_tiling.{extension}");
            let mut real_paths = included_paths.iter().map(|path| planner.sources.get_real_path(path));
            real_paths.find(|path| path.ends_with(&suffix))
        };
        if let (Some(header_path), None) = (find_file("h"), find_file("cpp")) {
            sources.extend(stage_sources(planner, &fs_err::canonicalize(header_path)?, kind)?);
        }
    }
    Ok(sources)
}

fn stage_sources(planner: &ActionPlanner, header_path: &Path, kind: &str) -> Result<Vec<String>> {
    let mut directories = header_path.ancestors().map(|root| root.join("src/op_common/atvoss").join(kind));
    let Some(directory) = directories.find(|directory| directory.is_dir()) else {
        let path = format!("{STAGED_DIRECTORY}/missing.cpp");
        planner.sources.add_generated_file(&path, MISSING_SOURCE_TEXT.into());
        return Ok(vec![path]);
    };
    let mut real_paths =
        fs_err::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<PathBuf>>>()?;
    real_paths.sort();
    let mut sources = Vec::new();
    for real_path in real_paths.iter().filter(|path| path.is_file()) {
        let path = format!("{STAGED_DIRECTORY}/{kind}/{}", real_path.file_name().unwrap_or_default().to_string_lossy());
        if !planner.sources.has_file(&path) {
            planner.sources.add_generated_file(&path, String::from_utf8_lossy(&fs_err::read(real_path)?).into_owned());
        }
        sources.extend(path.ends_with(".cpp").then_some(path));
    }
    Ok(sources)
}
