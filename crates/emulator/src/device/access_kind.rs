//! Whether an instruction reads or writes memory.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
}

impl AccessKind {
    pub(crate) fn get_verb(self) -> &'static str {
        if self == Self::Read { "reads" } else { "writes" }
    }
}
