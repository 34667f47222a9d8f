//! Reads the machine type, exports and library requirements of an ELF file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use object::read::elf::{ElfFile64, FileHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, elf};

use crate::target::Arch;

/// Maps symbol versions outside the `GLIBC_` and `GLIBCXX_` number series to the version of the same release.
const EQUIVALENT_VERSIONS: [(&str, &str); 11] = [
    ("GLIBC_ABI_DT_RELR", "GLIBC_2.36"),
    ("CXXABI_1.3.8", "GLIBCXX_3.4.20"),
    ("CXXABI_1.3.9", "GLIBCXX_3.4.21"),
    ("CXXABI_1.3.10", "GLIBCXX_3.4.22"),
    ("CXXABI_1.3.11", "GLIBCXX_3.4.23"),
    ("CXXABI_1.3.12", "GLIBCXX_3.4.26"),
    ("CXXABI_1.3.13", "GLIBCXX_3.4.29"),
    ("CXXABI_1.3.14", "GLIBCXX_3.4.31"),
    ("CXXABI_1.3.15", "GLIBCXX_3.4.33"),
    ("CXXABI_1.3.16", "GLIBCXX_3.4.35"),
    ("CXXABI_1.3.17", "GLIBCXX_3.4.35"),
];

#[derive(Debug, Clone, Default)]
pub struct ElfInfo {
    pub machine: u16,
    /// The exported `aclnn*` symbols.
    pub exports: BTreeSet<String>,
    pub needed_libraries: Vec<String>,
    pub glibc: Option<LibraryVersion>,
    pub glibcxx: Option<LibraryVersion>,
    /// The sizes of tiling structs, which only relocatable kernels keep.
    pub tiling_sizes: BTreeMap<String, u64>,
}

impl ElfInfo {
    /// `e_machine` of a kernel, on every SoC.
    pub(crate) const ASCEND_MACHINE: u16 = 0x1029;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let file = ElfFile64::<Endianness>::parse(bytes)?;
        let (endian, sections) = (file.endian(), file.elf_section_table());
        let decode_name = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        let mut info = Self { machine: file.elf_header().e_machine(endian).0, ..Self::default() };
        let defined_symbols = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined() && symbol.is_global());
        let names = defined_symbols.filter_map(|symbol| symbol.name().ok());
        info.exports = names.filter(|name| name.starts_with("aclnn")).map(str::to_owned).collect();
        let dynamic_table = file.elf_dynamic_table()?;
        for entry in dynamic_table.iter().filter(|entry| entry.tag == elf::DT_NEEDED) {
            info.needed_libraries.push(decode_name(dynamic_table.string(entry)?));
        }
        if let Some((mut requirements, link)) = sections.gnu_verneed(endian, bytes)? {
            let strings = sections.strings(endian, bytes, link)?;
            while let Some((_, mut versions)) = requirements.next()? {
                while let Some(version) = versions.next()? {
                    info.add_version_requirement(&decode_name(version.name(endian, strings)?));
                }
            }
        }
        for section in file.sections() {
            if let Some(name) = section.name().ok().and_then(|name| name.strip_prefix(".ascendc_tiling."))
                && let Some(size) = section.data()?.first_chunk()
            {
                info.tiling_sizes.insert(name.to_owned(), u64::from_le_bytes(*size));
            }
        }
        Ok(info)
    }

    fn add_version_requirement(&mut self, version: &str) {
        let version =
            EQUIVALENT_VERSIONS.iter().find(|(name, _)| *name == version).map_or(version, |(_, equivalent)| equivalent);
        for (prefix, minimum_version) in [("GLIBC_", &mut self.glibc), ("GLIBCXX_", &mut self.glibcxx)] {
            *minimum_version =
                minimum_version.take().max(version.strip_prefix(prefix).and_then(|number| number.parse().ok()));
        }
    }

    pub fn get_arch(&self) -> Option<Arch> {
        [(elf::EM_X86_64, Arch::X86_64), (elf::EM_AARCH64, Arch::Aarch64)]
            .into_iter()
            .find_map(|(machine, arch)| (machine.0 == self.machine).then_some(arch))
    }
}

/// A dot-separated version, such as glibc's `2.34`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LibraryVersion(Vec<u16>);

impl FromStr for LibraryVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split('.').map(str::parse).collect::<Result<_, _>>();
        numbers.map(Self).with_context(|| format!("`{text}` is not a version such as `2.34`"))
    }
}

impl Display for LibraryVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0.iter().map(u16::to_string).collect::<Vec<_>>().join("."))
    }
}

crate::string_serde!(LibraryVersion);
