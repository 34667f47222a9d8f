//! SHA-256 digests, which identify all content.

use std::fmt::{Debug, Display};
use std::io::{self, Read, Write};
use std::path::Path;
use std::str::FromStr;

use sha2::Digest as _;

/// A SHA-256 digest; lower-case hex as text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(bytes);
        hasher.finish()
    }

    pub fn from_reader(reader: impl Read) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        io::copy(&mut io::BufReader::with_capacity(1 << 18, reader), &mut hasher)?;
        Ok(hasher.finish())
    }

    pub fn from_file(path: &Path) -> io::Result<Self> {
        Self::from_reader(fs_err::File::open(path)?)
    }
}

/// An incremental SHA-256 hasher.
#[derive(Clone)]
pub struct Hasher(HasherBackend);

#[derive(Clone)]
enum HasherBackend {
    /// Uses the CPU's SHA instructions.
    Sha2(sha2::Sha256),
    /// Has vector assembly for CPUs without those instructions, where `sha2` has only portable code.
    Ring(ring::digest::Context),
}

impl Default for Hasher {
    fn default() -> Self {
        Self(if has_sha_instructions() {
            HasherBackend::Sha2(sha2::Sha256::new())
        } else {
            HasherBackend::Ring(ring::digest::Context::new(&ring::digest::SHA256))
        })
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: impl AsRef<[u8]>) {
        match &mut self.0 {
            HasherBackend::Sha2(hasher) => hasher.update(bytes),
            HasherBackend::Ring(context) => context.update(bytes.as_ref()),
        }
    }

    pub fn finish(self) -> Digest {
        Digest(match self.0 {
            HasherBackend::Sha2(hasher) => hasher.finalize().into(),
            HasherBackend::Ring(context) => context.finish().as_ref().try_into().expect("SHA-256 has 32 bytes"),
        })
    }
}

fn has_sha_instructions() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("sha");
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("sha2");
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Encodes `bytes` as lowercase hexadecimal.
pub fn encode_hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .map(|nibble| char::from(b"0123456789abcdef"[usize::from(nibble)]))
        .collect()
}

impl Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&encode_hex(&self.0))
    }
}

impl Debug for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let create_error = || anyhow::anyhow!("`{text}` is not a SHA-256 digest of 64 hex digits");
        if text.len() != 64 {
            return Err(create_error());
        }
        let mut bytes = [0; 32];
        for (index, digit) in text.chars().enumerate() {
            bytes[index / 2] = bytes[index / 2] << 4 | digit.to_digit(16).ok_or_else(create_error)? as u8;
        }
        Ok(Self(bytes))
    }
}

crate::string_serde!(Digest);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backends_compute_equal_digests() {
        for length in [0, 1, 55, 56, 64, 1000, 70_000] {
            let bytes: Vec<u8> = (0..length).map(|index| (index * 7) as u8).collect();
            let backends = [
                HasherBackend::Sha2(sha2::Sha256::new()),
                HasherBackend::Ring(ring::digest::Context::new(&ring::digest::SHA256)),
            ];
            for mut hasher in backends.map(Hasher) {
                bytes.chunks(333).for_each(|chunk| hasher.update(chunk));
                assert_eq!(hasher.finish().0, <[u8; 32]>::from(sha2::Sha256::digest(&bytes)), "{length}");
            }
        }
    }
}
