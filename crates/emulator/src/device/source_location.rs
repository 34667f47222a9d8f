//! A file and line in the source of a kernel.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// A line of the kernel's source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelSourceLocation {
    pub file: String,
    pub line: u32,
}

impl Display for KernelSourceLocation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
