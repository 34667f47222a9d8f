//! Divides a package's entries into blocks, each of which is compressed separately.

use crate::PackageEntry;
use crate::header::Compression;

/// An upper bound of a tar header and its padding, for most entries.
const ENTRY_OVERHEAD_BYTES: u64 = 1024;

/// Splits `entries` at boundaries that depend on each entry's own path and size. After a change of one file, the
/// boundaries in the rest of the package therefore stay where they were, and those blocks can be reused.
pub(crate) fn split_into_blocks(entries: &[PackageEntry], compression: Compression) -> Vec<&[PackageEntry]> {
    // gzip's window is 32 KiB, so small blocks compress equally well. zstd gains if an operator's kernels share a
    // block.
    let min_bytes: u64 = match compression {
        Compression::Gzip => 512 << 10,
        Compression::Zstd => 12 << 20,
    };
    let mut block_bytes = 0;
    let ends_block = |entry: &PackageEntry| {
        let entry_bytes = entry.get_size_bytes() + ENTRY_OVERHEAD_BYTES;
        block_bytes += entry_bytes;
        // On average, there is one boundary in this many bytes.
        let interval_bytes = min_bytes / 2;
        let is_boundary = u64::from(crc32fast::hash(entry.path.as_bytes())) % interval_bytes < entry_bytes;
        let is_last_entry = block_bytes >= min_bytes && is_boundary || block_bytes >= 2 * min_bytes;
        block_bytes = if is_last_entry { 0 } else { block_bytes };
        is_last_entry
    };
    entries.split_inclusive(ends_block).collect()
}

#[cfg(test)]
mod tests {
    use omni_core::digest::Digest;

    use super::*;
    use crate::PackageEntryKind;

    fn create_entry(index: u64, size: u64) -> PackageEntry {
        let kind = PackageEntryKind::File { size, sha256: Digest([0; 32]), executable: false };
        PackageEntry { path: format!("kernel/{index:04}.o"), kind }
    }

    #[test]
    fn resized_file_leaves_most_blocks_unchanged() {
        let entries: Vec<_> = (0..1000).map(|index| create_entry(index, index * 7919 % 100_000)).collect();
        let blocks = split_into_blocks(&entries, Compression::Gzip);
        assert!(blocks.len() > 50 && blocks.concat() == entries);
        for index in (0..1000).step_by(37) {
            let mut edited_entries = entries.clone();
            edited_entries[index] = create_entry(index as u64, 150_000);
            let edited_blocks = split_into_blocks(&edited_entries, Compression::Gzip);
            assert!(edited_blocks.iter().filter(|block| !blocks.contains(block)).count() <= 10, "{index}");
        }
    }
}
