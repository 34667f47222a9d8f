//! GCC's precompiled headers, as an optimization of local compiles.
//!
//! A compile has the same command line and the same output with and without one, so no key includes it, and it is
//! never sent to a server. GCC itself ignores it if a macro on the command line would change the header's meaning.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use omni_core::digest::Digest;

use crate::dependency_file::parse_dependencies;
use crate::executor::{ExecutionRequest, Executor};
use crate::key::{InputSource, PreparedAction};
use crate::outputs::{ActionOutputs, DiscoveredInputs, OutputNode};
use crate::scheduler::lookup_valid_result;
use crate::{Action, Cache};

const OUTPUT_PATH: &str = "header.gch";
const HEADER_LIST_PATH: &str = "header.d";
/// Clang's format has another signature. Clang fails on a precompiled header that does not match, so it gets none.
const GCC_SIGNATURE: &[u8; 4] = b"gpch";

#[derive(Debug, PartialEq, Eq)]
pub struct PrecompiledHeader {
    header_path: String,
    action: Action,
    relative_cost: usize,
}

impl PrecompiledHeader {
    /// `compiler` has the inputs and the options of the compiles, but no operand and no output. Precompiling takes as
    /// long as `relative_cost` compiles without the header.
    pub fn new(mut compiler: Action, header_path: &str, relative_cost: usize) -> Self {
        let arguments = ["-MD", "-MF", HEADER_LIST_PATH, "-c", "-x", "c++-header", header_path, "-o", OUTPUT_PATH];
        compiler.argv.extend(arguments.map(String::from));
        compiler.outputs = vec![OUTPUT_PATH.into(), HEADER_LIST_PATH.into()];
        Self { header_path: header_path.into(), action: compiler, relative_cost }
    }

    fn prepare_action(&self) -> PreparedAction<'_> {
        PreparedAction { action: &self.action, dependency_outputs: BTreeMap::new() }
    }
}

/// The precompiled headers of one run.
pub(crate) struct PrecompiledHeaders<'a> {
    cache: &'a Cache,
    job_limit: usize,
    states: HashMap<Digest, HeaderState>,
}

#[derive(Default)]
struct HeaderState {
    compile_count: usize,
    /// `None` after a cache miss.
    cached_header: OnceLock<Option<StagedHeader>>,
    has_started_precompiling: AtomicBool,
    new_header: OnceLock<StagedHeader>,
}

struct StagedHeader {
    path: PathBuf,
    /// Every name by which an include directive could have found one of the files that it contains.
    include_names: HashSet<String>,
}

impl<'a> PrecompiledHeaders<'a> {
    pub(crate) fn new(cache: &'a Cache, actions: impl Iterator<Item = &'a Action>, job_limit: usize) -> Self {
        let mut states = HashMap::<Digest, HeaderState>::new();
        for header in actions.filter_map(|action| action.precompiled_header.as_ref()) {
            states.entry(header.prepare_action().compute_key()).or_default().compile_count += 1;
        }
        Self { cache, job_limit, states }
    }

    /// Returns the path at which the compiler of `job` looks for its precompiled header, and that file in `directory`.
    ///
    /// The first compile to miss the cache precompiles the header, if enough compiles follow to repay that. Concurrent
    /// compiles do not wait for it. After any error, the compile parses the header and reports its own errors.
    pub(crate) fn find_link(
        &self,
        job: &ExecutionRequest,
        layout: &BTreeMap<String, InputSource>,
        directory: &Path,
        executor: &dyn Executor,
    ) -> Option<(String, PathBuf)> {
        let action = job.prepared_action.action;
        let header = action.precompiled_header.as_ref()?;
        let prepared_action = &header.prepare_action();
        let key = prepared_action.compute_key();
        let (state, path) = (self.states.get(&key)?, directory.join(format!("{key}.gch")));
        let cached_header = state.cached_header.get_or_init(|| {
            let outputs = lookup_valid_result(self.cache, prepared_action, key)?;
            state.has_started_precompiling.store(true, Ordering::Relaxed);
            self.stage_header(&outputs, &path).ok()
        });
        if state.compile_count > header.relative_cost * self.job_limit
            && !state.has_started_precompiling.swap(true, Ordering::Relaxed)
        {
            let mut outputs = executor.execute(&ExecutionRequest { prepared_action, ..*job }).ok()?.outputs;
            let headers = self.read_header_list(&outputs).ok()?;
            let system_headers = headers.iter().filter(|path| path.starts_with('/'));
            outputs.discovered_inputs = DiscoveredInputs::from_files(&header.action, system_headers).ok()?;
            self.cache.insert_result(key, &outputs).ok()?;
            state.new_header.set(self.stage_header(&outputs, &path).ok()?).ok();
        }
        let staged_header = cached_header.as_ref().or(state.new_header.get())?;
        (!staged_header.is_shadowed(&action.argv, layout))
            .then(|| (format!("{}.gch", header.header_path), staged_header.path.clone()))
    }

    fn read_header_list(&self, outputs: &ActionOutputs) -> Result<Vec<String>> {
        let digest = outputs.nodes.get(HEADER_LIST_PATH).and_then(|node| match node {
            OutputNode::File { digest, .. } => Some(*digest),
            _ => None,
        });
        Ok(parse_dependencies(&self.cache.read_blob(digest.context("the compiler listed no headers")?)?))
    }

    fn stage_header(&self, outputs: &ActionOutputs, path: &Path) -> Result<StagedHeader> {
        self.cache.restore_output(outputs, OUTPUT_PATH, path)?;
        let mut signature = [0; GCC_SIGNATURE.len()];
        fs_err::File::open(path)?.read_exact(&mut signature)?;
        ensure!(signature == *GCC_SIGNATURE, "the compiler is not GCC");
        let headers = self.read_header_list(outputs)?;
        let suffixes = headers.iter().flat_map(|path| path.match_indices('/').map(|(index, _)| &path[index + 1..]));
        Ok(StagedHeader { path: path.into(), include_names: suffixes.map(String::from).collect() })
    }
}

impl StagedHeader {
    /// Whether a `-I` option in `arguments` could make the compiler read an input in place of one of its files.
    fn is_shadowed(&self, arguments: &[String], layout: &BTreeMap<String, InputSource>) -> bool {
        let directories = arguments.iter().filter_map(|argument| argument.strip_prefix("-I"));
        directories.filter(|directory| !directory.is_empty()).any(|directory| {
            let prefix = if directory == "." { String::new() } else { format!("{}/", directory.trim_end_matches('/')) };
            let paths = layout.range(prefix.clone()..).map(|(path, _)| path);
            paths.map_while(|path| path.strip_prefix(&prefix)).any(|name| self.include_names.contains(name))
        })
    }
}
