//! Reads the vendor trees out of a stock makeself `.run`, without running it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use omni_core::digest::Digest;
use omni_core::opp::{FileContents, TreeSizeLimiter, VendorTree, VendorTreeNode, check_link, check_path, layout};
use tar::EntryType;

/// Real packages unpack to 3 to 10 times their size.
const MAX_COMPRESSION_RATIO: u64 = 200;
/// The limit for the headers and long names of one entry.
const MAX_ENTRY_HEADER_BYTES: u64 = 1 << 16;

fn read_header_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    fs_err::File::open(path)?.take(8192).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn is_makeself(path: &Path) -> Result<bool> {
    let header_text = read_header_text(path)?;
    Ok(header_text.starts_with("#!") && header_text.lines().take(5).any(|line| line.contains("Makeself")))
}

/// Returns each vendor's tree. Files are stored in `temp_directory` under sequence numbers, so no name from the archive
/// is used as a path.
pub(super) fn read(path: &Path, temp_directory: &Path) -> Result<BTreeMap<String, VendorTree>> {
    let header_text = read_header_text(path)?;
    let get_variable = |name: &str| {
        header_text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
    };
    let payload_bytes: u64 = get_variable("filesizes")
        .and_then(|payload_bytes| payload_bytes.parse().ok())
        .context("`filesizes` in its header is missing or is not one number")?;
    let mut file = fs_err::File::open(path)?;
    let payload_offset = file
        .metadata()?
        .len()
        .checked_sub(payload_bytes)
        .context("it is damaged: it is shorter than `filesizes` in its header")?;
    if let Some(expected_digest) =
        get_variable("SHA").and_then(|text| text.parse().ok()).filter(|sha| *sha != Digest([0; 32]))
    {
        file.seek(SeekFrom::Start(payload_offset))?;
        ensure!(
            Digest::from_reader(&mut file)? == expected_digest,
            "it is damaged: its payload does not match its checksum"
        );
    }
    file.seek(SeekFrom::Start(payload_offset))?;
    let mut decoder = flate2::bufread::GzDecoder::new(BufReader::with_capacity(1 << 17, file));
    ensure!(decoder.header().is_some(), "its payload is damaged, or is not gzip as a stock package's is");
    let remaining_bytes = Cell::new(MAX_ENTRY_HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader { inner: &mut decoder, remaining_bytes: &remaining_bytes });
    let mut unpacker = MakeselfUnpacker {
        temp_directory,
        vendors: BTreeMap::new(),
        budget: TreeSizeLimiter::default(),
        file_count: 0,
    };
    let mut unpack_budget_bytes = (payload_bytes * MAX_COMPRESSION_RATIO).max(64 << 20);
    for member in archive.entries()? {
        let member = member?;
        unpacker.budget.add_entry(&String::from_utf8_lossy(&member.path_bytes()), member.size())?;
        unpack_budget_bytes = unpack_budget_bytes
            .checked_sub(member.size())
            .with_context(|| format!("it is past the limit of {MAX_COMPRESSION_RATIO} times its size unpacked"))?;
        remaining_bytes.set(member.size() + MAX_ENTRY_HEADER_BYTES);
        unpacker.add_entry(member)?;
        remaining_bytes.set(MAX_ENTRY_HEADER_BYTES);
    }
    // Reading to the end makes the decoder verify the gzip CRC.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(unpacker.into_trees())
}

struct MakeselfUnpacker<'a> {
    temp_directory: &'a Path,
    vendors: BTreeMap<String, VendorTree>,
    budget: TreeSizeLimiter,
    file_count: usize,
}

impl MakeselfUnpacker<'_> {
    fn add_entry(&mut self, mut member: tar::Entry<impl Read>) -> Result<()> {
        let name = normalize_entry_name(&member.path_bytes())?;
        let Some((vendor, path)) = split_vendor_path(&name) else {
            io::copy(&mut member, &mut io::sink())?;
            return Ok(());
        };
        if let Some(prefix) = layout::find_excluded_prefix(path) {
            self.vendors.entry(vendor.into()).or_default().excluded_paths.insert(prefix.into());
            io::copy(&mut member, &mut io::sink())?;
            return Ok(());
        }
        let target = String::from_utf8(member.link_name_bytes().unwrap_or_default().into_owned())?;
        let node = match member.header().entry_type() {
            EntryType::Regular => VendorTreeNode::File {
                executable: member.header().mode()? & 0o100 != 0,
                source: self.store_file(member)?,
            },
            EntryType::Directory => VendorTreeNode::EmptyDirectory,
            EntryType::Symlink => check_link(path, &target).map(|()| VendorTreeNode::Symlink(target))?,
            EntryType::Link => {
                let target = normalize_entry_name(target.as_bytes())?;
                let target_node =
                    split_vendor_path(&target).and_then(|(vendor, path)| self.vendors.get(vendor)?.nodes.get(path));
                let target_node = target_node.filter(|node| matches!(node, VendorTreeNode::File { .. }));
                target_node.with_context(|| format!("the hard link `{path}` leaves the vendor's directory"))?.clone()
            }
            _ => bail!("`{path}` is neither a file, a directory nor a link"),
        };
        self.vendors.entry(vendor.into()).or_default().nodes.insert(path.into(), node);
        Ok(())
    }

    fn store_file(&mut self, mut member: tar::Entry<impl Read>) -> Result<FileContents> {
        if member.size() <= 512 {
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes)?;
            return Ok(FileContents::Memory(bytes));
        }
        self.file_count += 1;
        let path = self.temp_directory.join(self.file_count.to_string());
        io::copy(&mut member, &mut io::BufWriter::with_capacity(1 << 18, fs_err::File::create(&path)?))?;
        ensure!(
            fs_err::metadata(&path)?.len() == member.size(),
            "an archive entry is truncated, or the temporary directory is full"
        );
        Ok(FileContents::Disk(path))
    }

    /// Removes the entries of nonempty directories, and the script that installers generate.
    fn into_trees(mut self) -> BTreeMap<String, VendorTree> {
        for tree in self.vendors.values_mut() {
            let is_nonempty_directory = |path: &&String| {
                matches!(tree.nodes[*path], VendorTreeNode::EmptyDirectory) && tree.has_directory(path)
            };
            let nonempty_directories: Vec<String> = tree.nodes.keys().filter(is_nonempty_directory).cloned().collect();
            for path in nonempty_directories.iter().map(String::as_str).chain([layout::SET_ENV_SCRIPT]) {
                tree.nodes.remove(path);
            }
        }
        self.vendors
    }
}

fn normalize_entry_name(bytes: &[u8]) -> Result<String> {
    let name = std::str::from_utf8(bytes).context("an entry's name is not UTF-8")?;
    let name = name.strip_prefix("./").unwrap_or(name).trim_end_matches('/');
    if !matches!(name, "" | ".") {
        check_path(name)?;
    }
    Ok(name.to_owned())
}

fn split_vendor_path(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("packages/vendors/")?.split_once('/')
}

/// Fails after `remaining_bytes`, so that the tar reader cannot buffer a name of unlimited length.
struct LimitedReader<'a, R> {
    inner: R,
    remaining_bytes: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read_bytes = self.inner.read(buffer)?;
        let bytes_after_read = self.remaining_bytes.get().checked_sub(read_bytes as u64);
        self.remaining_bytes
            .set(bytes_after_read.ok_or_else(|| io::Error::other("an entry's header is past the limit of 64 KiB"))?);
        Ok(read_bytes)
    }
}
