//! `inspect`.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use omni_core::digest::Digest;
use omni_core::opp::TreeAudit;
use omni_package::verification::VerificationBackend;
use omni_package::{PackageFile, PackageMetadata, VendorContents, format_or_any};
use serde_json::json;

use super::key::TrustArgs;
use crate::cli::output::{CommandContext, format_table};
use crate::release::PackageVerificationStatus;

#[derive(clap::Args)]
pub struct Args {
    /// A package, a stock `.run` or a vendor's directory
    path: PathBuf,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        super::paths::ensure_path_exists(&self.path)?;
        if PackageFile::has_package_magic(&self.path) {
            self.inspect_package(context)
        } else {
            self.inspect_tree(context)
        }
    }

    fn inspect_tree(self, context: &CommandContext) -> Result<()> {
        let contents = VendorContents::open(&self.path, None)?;
        let (metadata, audit) = (
            contents.build_metadata(),
            TreeAudit::from_tree(&contents.tree, &contents.scan, contents.identity.emulated)?,
        );
        let mut document = json!(metadata);
        document["audit"] = json!(audit);
        let faults = audit.errors.into_iter().map(|fault| ("Fault", fault));
        let findings = faults.chain(audit.warnings.into_iter().map(|warning| ("Warning", warning)));
        context.print_result(&document, || format_metadata(&metadata, findings))
    }

    fn inspect_package(self, context: &CommandContext) -> Result<()> {
        let package = PackageFile::open(&self.path)?;
        let trust = self.trust.load()?;
        let compute_digest = || package.verify_checksums().and_then(|()| Ok(Digest::from_file(&self.path)?));
        let (sha256, signature) =
            rayon::join(compute_digest, || package.verify_signature(&trust).map_err(|error| format!("{error:#}")));
        let sha256 = sha256?;
        let verification = PackageVerificationStatus::from_sidecar_record(&self.path, || Ok(sha256), &trust);
        let mut document = json!(package.metadata);
        document["sha256"] = json!(sha256);
        document["verification"] = json!(verification);
        document["compression"] = json!(package.get_compression());
        let (key, problem) = (signature.as_ref().ok(), signature.as_ref().err());
        document["signature"] = json!({ "trusted": key.is_some(), "key": key, "problem": problem });
        context.print_result(&document, || {
            let signature = signature.map_or_else(|problem| problem, |key| format!("valid, by the trusted key {key}"));
            let size = format!("{}, {}", HumanBytes(package.get_size_bytes()), package.get_compression().as_str());
            let is_partial = verification.backend != VerificationBackend::None && !verification.is_complete;
            let verification =
                format!("{}{}", if is_partial { "verified only in part: " } else { "" }, verification.summary);
            let checks = [("SHA-256", sha256.to_string()), ("Signature", signature), ("Verification", verification)];
            format_metadata(&package.metadata, [("Size", size)].into_iter().chain(checks))
        })
    }
}

fn format_metadata(
    metadata: &PackageMetadata,
    extra_properties: impl IntoIterator<Item = (&'static str, String)>,
) -> String {
    let identity = &metadata.identity;
    let minimum_versions = [("glibc ", &metadata.abi.glibc), ("GLIBCXX_", &metadata.abi.glibcxx)];
    let minimum_versions = minimum_versions
        .into_iter()
        .filter_map(|(name, minimum_version)| Some(format!("{name}{} or newer", minimum_version.as_ref()?)));
    let mut properties = vec![
        ("Vendor", identity.vendor.clone()),
        ("Version", identity.version.to_string()),
        (
            "CANN",
            format!(
                "{} (compiler {})",
                format_or_any(identity.cann.as_ref()),
                format_or_any(identity.compiler_version.as_ref())
            ),
        ),
        ("SoC", format_or_any(Some(identity.socs.join(", ")).filter(|socs| !socs.is_empty()))),
        ("Host", [format_or_any(identity.arch)].into_iter().chain(minimum_versions).collect::<Vec<_>>().join(", ")),
        ("Files", format!("{}, {}", metadata.files.len(), HumanBytes(metadata.get_unpacked_bytes()))),
    ];
    properties
        .extend(identity.emulated.then(|| ("Emulated", "its kernels run on the CPU emulator, never on an NPU".into())));
    properties.extend(identity.partial.then(|| ("Partial", "it holds only some of its vendor's operators".into())));
    properties.extend(extra_properties);
    let heading = ["Operator", "SoC", "Binaries", "Dtypes"].map(String::from);
    let operators = (metadata.operators.iter()).map(|operator| {
        [operator.op_type.clone(), operator.soc.clone(), operator.binary_count.to_string(), operator.dtypes.join(", ")]
    });
    let properties = format_table(properties.into_iter().map(|(name, value)| [name.to_owned(), value]));
    format!("{properties}\n{}", format_table([heading].into_iter().chain(operators)))
}
