//! The second compilation of a kernel, for cube cores.
//!
//! A kernel selects its code by macros and `if constexpr`, so each kind of core needs its own shared object. That of
//! the cube cores is compiled first, and is embedded in that of the vector cores.

use std::io::Write;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::path::PathBuf;

use anyhow::Result;
use omni_core::target::Soc;

use super::memory::check_soc;

pub struct CubeProgram;

impl CubeProgram {
    /// The output of the compilation for cube cores, in the working directory of both compilations.
    pub const FILE_NAME: &str = "cube.so";
    /// Added to the flags of the compilation for cube cores.
    pub const COMPILE_FLAG: &str = "-DOMNI_CUBE_CORE";
    /// Added to the flags of the compilation for vector cores.
    pub const EMBED_FLAG: &str = "-DOMNI_EMBED_CUBE_PROGRAM";

    /// Whether a kernel with these source files may run on cube cores.
    pub fn is_needed(soc: &Soc, sources: &[impl AsRef<str>]) -> bool {
        let contains_any =
            |names: &[&str]| sources.iter().any(|text| names.iter().any(|name| text.as_ref().contains(name)));
        let uses_cube = || contains_any(&["Mmad", "mad(", "MatmulType"]);
        check_soc(soc).is_ok()
            && (contains_any(&["_AIC_ONLY", "_MIX_AIC_1_"])
                || !contains_any(&["KERNEL_TASK_TYPE_DEFAULT"]) && uses_cube())
    }

    /// Returns a path from which the program that `library` embeds can be loaded, if it has one.
    pub(crate) fn extract_from(library: &libloading::Library) -> Result<Option<PathBuf>> {
        // SAFETY: only the addresses of the symbols are taken.
        let find_address = |name: &str| unsafe { library.get::<*const u8>(name) }.ok().map(|symbol| *symbol);
        let (Some(start), Some(end)) = (find_address("omni_cube_start"), find_address("omni_cube_end")) else {
            return Ok(None);
        };
        // SAFETY: `omni/cube_program.h` puts the symbols around the file's bytes.
        unsafe { store_embedded_program(start, end) }.map(Some)
    }
}

/// Returns a path from which the shared object in the bytes from `start` to `end` can be loaded.
///
/// # Safety
/// Those bytes must be readable.
pub(crate) unsafe fn store_embedded_program(start: *const u8, end: *const u8) -> Result<PathBuf> {
    // SAFETY: the caller guarantees it.
    let bytes = unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) };
    // SAFETY: the name is NUL-terminated.
    let descriptor = unsafe { libc::memfd_create(c"kernel.so".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    // SAFETY: the descriptor is open and has no other owner.
    let mut file = unsafe { std::fs::File::from_raw_fd(descriptor) };
    file.write_all(bytes)?;
    // The descriptor stays open, because the loader would take a reused path for the same library.
    Ok(format!("/proc/self/fd/{}", file.into_raw_fd()).into())
}
