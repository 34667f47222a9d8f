//! Selects the build of the node program to upload to a node.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use omni_core::digest::Digest;
use omni_core::error::Hint;
use omni_core::files;
use omni_core::opp::{ElfInfo, LibraryVersion};
use omni_core::target::Arch;

const NODE_PROGRAM_NAME: &str = "omni-pack-node";
/// Higher levels cost the controller more time than the smaller upload saves.
const COMPRESSION_LEVEL: i32 = 9;

pub struct NodeProgram {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    /// Set only for a `--node-binary`.
    digest: Option<Digest>,
    elf: ElfInfo,
    compressed_bytes: OnceLock<Vec<u8>>,
}

impl NodeProgram {
    fn read(path: &Path) -> Result<Self> {
        let bytes = fs_err::read(path)?;
        let elf = ElfInfo::parse(&bytes).with_context(|| format!("`{}` is not a Linux program", path.display()))?;
        Ok(Self { path: path.to_owned(), digest: None, bytes, elf, compressed_bytes: OnceLock::new() })
    }

    /// For the nodes that have `zstd`. Decompressing gzip would take a node longer than the uncompressed transfer.
    pub(crate) fn get_compressed_bytes(&self) -> &[u8] {
        self.compressed_bytes
            .get_or_init(|| zstd::bulk::compress(&self.bytes, COMPRESSION_LEVEL).expect("any bytes can be compressed"))
    }

    /// A node reuses any cached build with this key and the same protocol version. The key names the node's platform,
    /// because nodes may share a cache directory. A `--node-binary` is keyed by digest, so exactly that file runs.
    pub(crate) fn format_cache_key(&self, arch: Arch, glibc: Option<&LibraryVersion>) -> String {
        match (self.digest, glibc) {
            (Some(digest), _) => digest.to_string(),
            (None, Some(glibc)) => format!("{arch}-glibc{glibc}"),
            (None, None) => format!("{arch}-static"),
        }
    }

    fn is_compatible(&self, arch: Arch, glibc: Option<&LibraryVersion>) -> bool {
        self.elf.get_arch() == Some(arch) && self.elf.glibc.as_ref() <= glibc
    }
}

/// The candidates in order of preference, each read on first use.
pub struct NodePrograms(Vec<(PathBuf, OnceLock<Result<NodeProgram>>)>);

impl NodePrograms {
    /// `explicit_paths`, then [`list_installed_programs`].
    pub fn new(explicit_paths: &[PathBuf]) -> Result<Self> {
        let mut candidates = Vec::new();
        for path in explicit_paths {
            let mut program = NodeProgram::read(path)?;
            program.digest = Some(Digest::from_bytes(&program.bytes));
            candidates.push((path.clone(), OnceLock::from(Ok(program))));
        }
        candidates.extend(list_installed_programs()?.into_iter().map(|path| (path, OnceLock::new())));
        Ok(Self(candidates))
    }

    /// Returns the first candidate that runs on the platform. Without `glibc`, only a static build does.
    pub(crate) fn find_compatible(&self, arch: Arch, glibc: Option<&LibraryVersion>) -> Result<&NodeProgram> {
        for (path, program) in &self.0 {
            let program =
                program.get_or_init(|| NodeProgram::read(path)).as_ref().map_err(|error| anyhow!("{error:#}"))?;
            if program.is_compatible(arch, glibc) {
                return Ok(program);
            }
        }
        let library = glibc.map_or("no glibc".into(), |version| format!("glibc {version}"));
        Err(anyhow!("No available node program runs on {arch} with {library}").with_hint(format!(
            "Build `{}` with `scripts/build-static {arch}`; put it beside omni-pack, or pass it with `--node-binary`",
            format_program_name(NODE_PROGRAM_NAME, arch)
        )))
    }
}

/// The builds of `omni-pack-node` in this program's directory, then those of `omni-pack`.
pub fn list_installed_programs() -> Result<Vec<PathBuf>> {
    let executable = std::env::current_exe().context("Failed to find this program's file")?;
    let directory = files::get_parent_directory(&executable);
    let mut paths = Vec::new();
    for (name, native_path) in
        [(NODE_PROGRAM_NAME, directory.join(NODE_PROGRAM_NAME)), ("omni-pack", executable.clone())]
    {
        paths.push(native_path);
        paths.extend([Arch::X86_64, Arch::Aarch64].map(|arch| directory.join(format_program_name(name, arch))));
    }
    paths.retain(|path| path.is_file());
    Ok(paths)
}

fn format_program_name(program_name: &str, arch: Arch) -> String {
    format!("{program_name}-linux-{arch}")
}
