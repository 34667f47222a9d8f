//! The header of a `.run`, which precedes its payload: the shell installer, then two lines of JSON.
//!
//! Line 3 holds the digest of the header's other lines, and those hold the digests of the payload. The payload is one
//! tar, split between entries into separately compressed blocks: `tar -xz` reads it as one stream, and omni-pack
//! processes the blocks in parallel. Each process start is slow in the shell installer, so it reads a few groups of
//! consecutive blocks, called parts.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, ensure};
use omni_core::digest::Digest;
use omni_core::error::Hint;
use omni_core::opp::AI_CPU_SOC;
use omni_core::opp::loader_rules::{AICPU_RESTRICTED_SERIES, find_aicpu_name_problem};
use omni_core::target::TargetCatalog;
use serde::{Deserialize, Serialize};

use crate::metadata::{FORMAT, PackageMetadata, check_format, iter_parent_directories};

const INSTALLER_TEMPLATE: &str = include_str!("installer/main.sh");
const FRAGMENTS_MARKER: &str = "# The parts beside this file go here.\n";
/// The prefix of the shellcheck directive that permits a fragment to use variables of the other fragments.
const SHELLCHECK_DIRECTIVE_PREFIX: &str = "# shellcheck shell=sh ";
const INSTALLER_FRAGMENTS: [&str; 5] = [
    include_str!("installer/payload.sh"),
    include_str!("installer/compatibility.sh"),
    include_str!("installer/destination.sh"),
    include_str!("installer/swap.sh"),
    include_str!("installer/vendors.sh"),
];
pub(super) const MAGIC: &str = "#!/bin/sh\n{ # omni-pack package, format ";
const LAST_LINE: &[u8] = b"} # The rest is data.\n";
const MAX_HEADER_BYTES: u64 = 96 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Unpacks on any node
    #[default]
    Gzip,
    /// A third of the size; to install itself, the `.run` then needs the `zstd` program
    Zstd,
}

impl Compression {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct PayloadLayout {
    pub compression: Compression,
    pub parts: Vec<PayloadPart>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct PayloadPart {
    /// The digest of the compressed bytes.
    pub sha256: Digest,
    pub blocks: Vec<PayloadBlock>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct PayloadBlock {
    /// The number of metadata entries in the block.
    #[serde(rename = "entries")]
    pub entry_count: u32,
    /// The compressed size.
    #[serde(rename = "size")]
    pub size_bytes: u32,
}

impl PayloadLayout {
    pub(crate) fn iter_blocks(&self) -> impl Iterator<Item = &PayloadBlock> {
        self.parts.iter().flat_map(|part| &part.blocks)
    }

    pub fn get_size_bytes(&self) -> u64 {
        self.parts.iter().map(PayloadPart::get_size_bytes).sum()
    }
}

impl PayloadPart {
    pub fn get_size_bytes(&self) -> u64 {
        self.blocks.iter().map(|block| u64::from(block.size_bytes)).sum()
    }
}

/// The path prefix of a vendor's files in the payload, the same as in a stock package.
pub(super) fn format_payload_prefix(vendor: &str) -> String {
    format!("packages/vendors/{vendor}/")
}

pub(super) fn render_header(metadata: &PackageMetadata, payload: &PayloadLayout) -> Result<String> {
    let installer = INSTALLER_TEMPLATE.replace(FRAGMENTS_MARKER, &INSTALLER_FRAGMENTS.join("\n"));
    let lines =
        Vec::from_iter(installer.split_inclusive('\n').filter(|line| !line.starts_with(SHELLCHECK_DIRECTIVE_PREFIX)));
    // Lines 3, 4, 8 and 9 of the template are replaced with this package's values.
    let (leading_lines, first_check, trailing_lines) = (lines[..2].concat(), lines[4..7].concat(), lines[9..].concat());
    let format_assignment = |(name, value): (&str, String)| format!("{name}='{}'\n", value.replace('\'', r"'\''"));
    let variables: String = list_installer_variables(metadata, payload).into_iter().map(format_assignment).collect();
    let body =
        format!("{first_check}{variables}{trailing_lines}{}\n{}", serde_json::to_string(payload)?, metadata.to_line()?);
    let counted_body = format!("header_lines={}\n{body}", 4 + body.matches('\n').count());
    let header = format!(
        "{leading_lines}header_sha256={}\n{counted_body}",
        Digest::from_bytes(format!("{leading_lines}{counted_body}"))
    );
    debug_assert!(header.starts_with(&format!("{MAGIC}{FORMAT}\n")));
    ensure!(
        header.len() as u64 <= MAX_HEADER_BYTES,
        "the list of files is past the limit of {} MiB",
        MAX_HEADER_BYTES >> 20
    );
    Ok(header)
}

fn list_installer_variables(metadata: &PackageMetadata, payload: &PayloadLayout) -> Vec<(&'static str, String)> {
    fn format_optional(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let identity = &metadata.identity;
    let (parts, shared_directories) = format_part_tables(metadata, payload);
    vec![
        ("vendor", identity.vendor.clone()),
        ("version", identity.version.to_string()),
        ("cann", format_optional(identity.cann.as_ref())),
        ("compiler_version", format_optional(identity.compiler_version.as_ref())),
        ("socs", identity.socs.join(" ")),
        ("arch", format_optional(identity.arch)),
        ("glibc", format_optional(metadata.abi.glibc.as_ref())),
        ("glibcxx", format_optional(metadata.abi.glibcxx.as_ref())),
        ("emulated", identity.emulated.to_string()),
        ("partial", identity.partial.to_string()),
        ("disk_kib", (metadata.estimate_disk_bytes() >> 10).to_string()),
        ("compression", payload.compression.as_str().into()),
        ("payload_size", payload.get_size_bytes().to_string()),
        ("parts", parts),
        ("shared_directories", shared_directories),
        ("chips", format_chip_patterns()),
        ("has_kernels", metadata.operators.iter().any(|operator| operator.soc != AI_CPU_SOC).to_string()),
        ("aicpu_problems", list_aicpu_problems(metadata)),
    ]
}

/// For each part, a line of its offset, size, digest and the digest of its names as `tar` lists them; and a line of
/// the directory that it starts in, which it may share with the part before it.
fn format_part_tables(metadata: &PackageMetadata, payload: &PayloadLayout) -> (String, String) {
    let prefix = format_payload_prefix(&metadata.identity.vendor);
    let mut entries = metadata.files.iter().peekable();
    let (mut parts, mut directories) = (Vec::new(), Vec::new());
    let mut offset = 0;
    for part in &payload.parts {
        let directory = entries.peek().and_then(|first_entry| iter_parent_directories(&first_entry.path).last());
        directories.push(format!("./{}/", directory.unwrap_or(".")));
        let entry_count = part.blocks.iter().map(|block| block.entry_count as usize).sum();
        let names: String =
            entries.by_ref().take(entry_count).map(|entry| format!("{prefix}{}\n", entry.path)).collect();
        parts.push(format!("{offset} {} {} {}", part.get_size_bytes(), part.sha256, Digest::from_bytes(names)));
        offset += part.get_size_bytes();
    }
    (parts.join("\n"), directories.join("\n"))
}

/// `pattern=soc` for each chip, in lower case and without `Ascend`, for the installer to match against.
fn format_chip_patterns() -> String {
    let normalize_name = |name: &str| name.to_lowercase().trim_start_matches("ascend").to_owned();
    let mut chips = Vec::new();
    for soc in TargetCatalog::load_builtin().socs.values() {
        let names = soc.devices.iter().flat_map(|device| &device.names).map(|name| normalize_name(name));
        let prefixes = soc.device_prefixes.iter().map(|prefix| normalize_name(prefix) + "[0-9]*");
        chips.extend(names.chain(prefixes).map(|pattern| format!("{pattern}={}", soc.name)));
    }
    chips.join(" ")
}

/// A line `<series>=<message>` for each CANN series that cannot load the package's AI CPU operators.
fn list_aicpu_problems(metadata: &PackageMetadata) -> String {
    let has_file = |path: &str| metadata.files.iter().any(|entry| entry.path == path);
    let format_line = |(major, minor)| {
        let series = format!("{major}.{minor}");
        Some(format!("{series}={}\n", find_aicpu_name_problem(&series, &metadata.identity.vendor, has_file)?))
    };
    AICPU_RESTRICTED_SERIES.into_iter().filter_map(format_line).collect()
}

/// Reads a header and verifies its checksum. Returns its bytes, the payload layout and the metadata.
pub(super) fn read(reader: impl BufRead) -> Result<(Vec<u8>, PayloadLayout, PackageMetadata)> {
    let mut reader = reader.take(MAX_HEADER_BYTES);
    let mut bytes = Vec::new();
    reader.by_ref().take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes != MAGIC.as_bytes() {
        let error = anyhow!("it is not an omni-pack package, or its first lines are damaged");
        return Err(error.with_hint("`omni-pack pack` turns a vendor tree or a stock `.run` into a package"));
    }
    let mut read_line = |bytes: &mut Vec<u8>| -> Result<std::ops::Range<usize>> {
        let start = bytes.len();
        reader.read_until(b'\n', bytes)?;
        ensure!(bytes[start..].ends_with(b"\n"), "it is damaged: its header is truncated or exceeds the size limit");
        Ok(start..bytes.len())
    };
    let format = read_line(&mut bytes)?;
    check_format(String::from_utf8_lossy(&bytes[format]).trim().parse().context("it is damaged: it has no format")?)?;
    let checksum = read_line(&mut bytes)?;
    while !bytes.ends_with(LAST_LINE) {
        read_line(&mut bytes)?;
    }
    let (payload, metadata) = (read_line(&mut bytes)?, read_line(&mut bytes)?);
    let digest = Digest::from_bytes([&bytes[..checksum.start], &bytes[checksum.end..]].concat());
    let is_intact = bytes[checksum] == *format!("header_sha256={digest}\n").as_bytes();
    ensure!(is_intact, "it is damaged: its header does not match its checksum");
    let (payload, metadata) = (serde_json::from_slice(&bytes[payload])?, PackageMetadata::parse(&bytes[metadata])?);
    Ok((bytes, payload, metadata))
}
