//! The hazards that a manifest accepts. They are compiled into the kernel, so they hold for every caller.

use std::ffi::{CStr, c_char};

use anyhow::Result;
use omni_core::cpp::quote_string;
use serde::{Deserialize, Serialize};

use super::fault::{FaultKind, KernelFault};

const SYMBOL_NAME: &str = "omni_accepted_hazards";

/// A hazard that is reported as a warning, with `reason`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptedHazard {
    pub rule: FaultKind,
    pub file: String,
    pub line: u32,
    pub reason: String,
}

impl AcceptedHazard {
    /// The C++ definition to append to a kernel's wrapper.
    pub fn generate_definition(hazards: &[Self]) -> String {
        let literal = quote_string(&serde_json::json!(hazards).to_string());
        format!("extern \"C\" __attribute__((visibility(\"default\"))) const char {SYMBOL_NAME}[] = {literal};\n")
    }

    pub(super) fn load_all(library: &libloading::Library) -> Result<Vec<Self>> {
        // SAFETY: only `generate_definition` defines the symbol, as a NUL-terminated array.
        let json = unsafe { library.get::<*const c_char>(SYMBOL_NAME).map(|symbol| CStr::from_ptr(*symbol)) };
        Ok(json.map_or(Ok(Vec::new()), |json| serde_json::from_slice(json.to_bytes()))?)
    }

    pub(super) fn matches_site(&self, rule: FaultKind, file: &str, line: u32) -> bool {
        (self.rule, self.line) == (rule, line) && split_path(&self.file) == split_path(file)
    }

    pub(super) fn matches_fault(&self, fault: &KernelFault) -> bool {
        fault.site.as_ref().is_some_and(|site| self.matches_site(fault.rule, &site.file, site.line))
    }
}

/// The components of `path`, with `.` and `..` resolved: the compiler names a header as its `#include` does.
fn split_path(path: &str) -> Vec<&str> {
    let mut components = Vec::new();
    for component in path.split('/') {
        match component {
            "" | "." => {}
            ".." => drop(components.pop()),
            _ => components.push(component),
        }
    }
    components
}
