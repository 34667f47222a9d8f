//! Loads the runtime libraries and calls their functions by name.

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use omni_core::error::Hint;
use omni_core::opp::layout::OP_API_LIBRARY;
use omni_emulator::LaunchReport;
use omni_emulator::host::TilingReport;
use omni_package::verification::DeviceInfo;

use super::abi::{self, ArgumentWord};
use super::status::AclStatusError;

/// A function that only the emulator exports.
const LAST_LAUNCH_SYMBOL: &str = "omniEmulatorLastLaunch";
const DETERMINISTIC_OPTION: usize = 0;
const RUNTIME_PACKAGE: usize = 1;
const DRIVER_PACKAGE: usize = 7;

/// Calls a function of the runtime that returns a status.
macro_rules! call_acl {
    ($runtime:expr, $name:literal $(, $argument:expr)*) => {
        $runtime.call_by_name($name, &[$($crate::verify::acl::abi::ArgumentWord::from($argument)),*])
            .and_then(|status| $runtime.check_status($name, status))
    };
}
pub(super) use call_acl;

/// The runtime, set to one device, with one stream.
///
/// Its methods trust the libraries to implement AscendCL as documented. They run only in the worker process,
/// whose crash fails one case.
pub struct AclRuntime {
    root: PathBuf,
    /// No library is ever closed: CANN's libraries crash on `dlclose`.
    libraries: Vec<&'static Library>,
    package_libraries: Vec<&'static Library>,
    builtin_libraries: Vec<&'static Library>,
    pub(super) stream: usize,
    kernel_timeout: Duration,
}

/// The libraries in which an operator function is looked up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LookupScope {
    Package,
    /// CANN's built-in libraries first, then the package's.
    Any,
}

impl AclRuntime {
    /// Loads and initialises the CANN, or the emulator, in `root`.
    pub fn load(root: &Path) -> Result<Self> {
        let open_by_name = |name| open_library(&root.join("lib64").join(name), RTLD_NOW | RTLD_GLOBAL);
        let libraries = vec![open_by_name("libascendcl.so")?, open_by_name("libnnopbase.so")?];
        let (package_libraries, builtin_libraries) = (Vec::new(), Vec::new());
        let runtime = Self {
            root: root.into(),
            libraries,
            package_libraries,
            builtin_libraries,
            stream: 0,
            kernel_timeout: Duration::ZERO,
        };
        call_acl!(runtime, "aclInit", 0_usize)?;
        Ok(runtime)
    }

    pub(crate) fn get_device_count(&self) -> Result<u32> {
        let mut device_count = 0_u32;
        call_acl!(self, "aclrtGetDeviceCount", &raw mut device_count)?;
        Ok(device_count)
    }

    /// Selects `device_id`, sets `kernel_timeout` and creates the stream.
    pub(crate) fn open_device(&mut self, device_id: i32, kernel_timeout: Duration) -> Result<()> {
        call_acl!(self, "aclrtSetDevice", i64::from(device_id))?;
        call_acl!(self, "aclrtSetOpExecuteTimeOut", kernel_timeout.as_secs() as usize)?;
        let mut stream = 0_usize;
        call_acl!(self, "aclrtCreateStream", &raw mut stream)?;
        (self.stream, self.kernel_timeout) = (stream, kernel_timeout);
        Ok(())
    }

    pub(crate) fn set_deterministic(&self, is_deterministic: bool) -> Result<()> {
        call_acl!(self, "aclrtCtxSetSysParamOpt", DETERMINISTIC_OPTION, i64::from(is_deterministic))
    }

    /// Adds another library of the runtime, such as HCCL's.
    pub(super) fn load_library(&mut self, name: &str) -> Result<()> {
        self.libraries.push(open_library(&self.root.join("lib64").join(name), RTLD_NOW | RTLD_GLOBAL)?);
        Ok(())
    }

    pub(crate) fn load_operators(&mut self, path: &Path) -> Result<()> {
        self.package_libraries.push(open_library(path, RTLD_NOW | RTLD_LOCAL)?);
        Ok(())
    }

    /// Loads `libopapi.so`, or the libraries that later releases split it into.
    pub(crate) fn load_built_in_operators(&mut self) -> Result<()> {
        for suffix in ["", "_math", "_nn", "_cv", "_transformer", "_legacy"] {
            let path = self.root.join(format!("lib64/libopapi{suffix}.so"));
            if path.exists() {
                self.builtin_libraries.push(open_library(&path, RTLD_LAZY | RTLD_LOCAL)?);
            }
        }
        Ok(())
    }

    pub(crate) fn is_emulator(&self) -> bool {
        find_symbol(&self.libraries, LAST_LAUNCH_SYMBOL).is_some()
    }

    /// The emulator's report of the last launch; `None` on an NPU.
    pub fn get_last_launch(&self) -> Result<Option<LaunchReport>> {
        Ok(self.call_string_getter(LAST_LAUNCH_SYMBOL).map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// The emulator's report of the last first phase; `None` on an NPU.
    pub(crate) fn get_last_tiling(&self) -> Result<Option<TilingReport>> {
        Ok(self.call_string_getter("omniEmulatorLastTiling").map(|json| TilingReport::parse(&json)).transpose()?)
    }

    pub(crate) fn get_device_info(&self) -> Result<DeviceInfo> {
        let get_version = |package: usize| {
            // `aclCANNPackageVersion` begins with the whole version as text.
            let mut fields = [0_u8; 1024];
            call_acl!(self, "aclsysGetCANNVersion", package, fields.as_mut_ptr())
                .ok()
                .filter(|_| !self.is_emulator())?;
            Some(CStr::from_bytes_until_nul(&fields).ok()?.to_string_lossy().into_owned())
        };
        let chip = self.call_string_getter("aclrtGetSocName").context("`aclrtGetSocName` returned null")?;
        Ok(DeviceInfo { chip, driver: get_version(DRIVER_PACKAGE), runtime: get_version(RUNTIME_PACKAGE) })
    }

    pub(crate) fn has_operator(&self, name: &str) -> bool {
        self.find_operator(name, LookupScope::Any).is_ok()
    }

    pub(super) fn find_operator(&self, name: &str, lookup_scope: LookupScope) -> Result<abi::FunctionPointer> {
        let builtin_function = find_symbol(&self.builtin_libraries, name).filter(|_| lookup_scope == LookupScope::Any);
        // `dlsym` also searches the libraries that the package links, CANN's own operators among them.
        let package_function = find_symbol(&self.package_libraries, name)
            .filter(|function| get_library_path(*function).ends_with(OP_API_LIBRARY));
        builtin_function.or(package_function).with_context(|| format!("the package does not export `{name}`"))
    }

    pub(super) fn call_by_name(&self, name: &str, arguments: &[ArgumentWord]) -> Result<usize> {
        let function = find_symbol(&self.libraries, name).with_context(|| format!("the runtime has no `{name}`"))?;
        // SAFETY: callers pass the arguments that AscendCL documents for `name`.
        unsafe { abi::call_function(function, arguments) }
    }

    pub(super) fn check_status(&self, function: &str, return_value: usize) -> Result<()> {
        // A status fills only the low half of its register.
        let code = return_value as i32;
        if code == 0 {
            return Ok(());
        }
        let text = self.call_string_getter("aclGetRecentErrMsg").filter(|text| !text.is_empty());
        let text = text.map(|text| format!(": {text}")).unwrap_or_default();
        Err(AclStatusError { function: function.into(), code, message_suffix: text }.into())
    }

    /// The result of a function that takes nothing and returns a string or null.
    pub(super) fn call_string_getter(&self, name: &str) -> Option<String> {
        self.call_string_function(name, &[])
    }

    pub(super) fn call_string_function(&self, name: &str, arguments: &[ArgumentWord]) -> Option<String> {
        let pointer = self.call_by_name(name, arguments).ok().filter(|pointer| *pointer != 0)?;
        // SAFETY: these functions return a C string that lives until the next call.
        Some(unsafe { CStr::from_ptr(pointer as *const c_char) }.to_string_lossy().trim().to_owned())
    }

    /// The result of the package's function `name`, which takes nothing and returns a constant string.
    pub(crate) fn call_package_getter(&self, name: &str) -> Option<String> {
        let function = self.find_operator(name, LookupScope::Package).ok()?;
        // SAFETY: the emulator generates these functions with that signature.
        unsafe {
            Some(CStr::from_ptr(abi::call_function(function, &[]).ok()? as *const c_char).to_string_lossy().into())
        }
    }

    /// Waits for the stream. Kernel faults are reported by this call.
    pub(crate) fn synchronize_stream(&self) -> Result<()> {
        let timeout_ms = (self.kernel_timeout + Duration::from_secs(2)).as_millis().min(i32::MAX as u128);
        call_acl!(self, "aclrtSynchronizeStreamWithTimeout", self.stream, timeout_ms as usize)
    }

    /// Releases the device. CANN may crash at exit without this.
    pub(crate) fn release_device(&self, device_id: i32) -> Result<()> {
        call_acl!(self, "aclrtDestroyStream", self.stream)?;
        call_acl!(self, "aclrtResetDevice", i64::from(device_id))?;
        call_acl!(self, "aclFinalize")
    }
}

/// Fails in a static build, which has no `dlopen`.
pub(crate) fn ensure_can_load() -> Result<()> {
    if cfg!(target_feature = "crt-static") {
        let error =
            anyhow!("This omni-pack is linked statically and cannot load CANN's libraries, so it cannot verify");
        return Err(error.with_hint("Use a build from `cargo build --release`"));
    }
    Ok(())
}

fn find_symbol(libraries: &[&Library], name: &str) -> Option<abi::FunctionPointer> {
    // SAFETY: the pointer is only called through `abi::call`, which fits any signature.
    libraries.iter().find_map(|library| unsafe { library.get::<abi::FunctionPointer>(name) }.ok()).map(|symbol| *symbol)
}

/// The path of the shared library that defines `function`.
fn get_library_path(function: abi::FunctionPointer) -> String {
    // SAFETY: `Dl_info` is pointers, for which null is valid. On success, `dladdr` sets a file name that stays.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_resolved = libc::dladdr(function as *const _, &mut info) != 0;
        if is_resolved { CStr::from_ptr(info.dli_fname).to_string_lossy().into_owned() } else { String::new() }
    }
}

fn open_library(path: &Path, flags: i32) -> Result<&'static Library> {
    let absolute_path = std::path::absolute(path)?;
    // SAFETY: loading the runtime and the package is what this process is for.
    let library = unsafe { Library::open(Some(&absolute_path), flags) };
    Ok(Box::leak(Box::new(library.with_context(|| format!("Failed to load `{}`", path.display()))?)))
}
