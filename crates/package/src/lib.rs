//! The `.run` file, its metadata and its signature.

mod assemble;
mod contents;
mod diff;
pub mod download;
mod header;
pub mod install;
mod key_selection;
mod keys;
mod makeself;
mod metadata;
pub mod node;
mod read;
mod repack;
mod secrets;
mod signature;
mod signing_batch;
mod span;
mod staging;
pub mod verification;
mod write;

pub use assemble::PackSpec;
pub use contents::VendorContents;
pub(crate) use contents::get_soc_family;
pub use diff::{ChangeArea, PackageChange, PackageDiff};
pub use header::Compression;
pub use key_selection::{KeySelector, PASSPHRASE_VARIABLE, RELEASE_KEY_NAME, read_passphrase_variable};
pub use keys::{KeyId, KeyRole, KeyStore, PublicKey};
pub(crate) use metadata::INSTALLED_METADATA_PATH;
pub use metadata::{PackageEntry, PackageEntryKind, PackageIdentity, PackageMetadata, check_vendor, format_or_any};
pub use read::PackageFile;
pub use repack::{RepackOptions, RepackResult};
pub use signature::{Signer, TrustedKeys, get_signature_path};
pub use signing_batch::SigningBatch;
pub use staging::StagingArea;
pub use write::write_package;
