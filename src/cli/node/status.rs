//! `status`.

use anyhow::{Result, anyhow};
use omni_core::error::Hint;
use omni_package::install::{InstalledVersion, LoaderEnvironment, VendorStatus, list_vendor_statuses};

use super::install_path::InstallPathArgs;
use crate::cli::output::{CommandContext, format_table};

const MAX_PRINTED_DAMAGE_LINES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    install_path: InstallPathArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let vendors =
            list_vendor_statuses(self.install_path.get_existing_root()?.as_deref(), &LoaderEnvironment::from_process());
        context.print_result(&serde_json::json!({ "vendors": vendors }), || format_vendors(&vendors))?;
        let damaged_vendors: Vec<&str> =
            vendors.iter().filter(|vendor| !vendor.damage.is_empty()).map(|vendor| vendor.vendor.as_str()).collect();
        if damaged_vendors.is_empty() {
            return Ok(());
        }
        Err(anyhow!("Damaged: {}", damaged_vendors.join(", "))
            .with_hint("Installing the same package again repairs it"))
    }
}

fn format_vendors(vendors: &[VendorStatus]) -> String {
    if vendors.is_empty() {
        return "No vendor is installed here; `--install-path` selects another directory".into();
    }
    let heading = ["Vendor", "Version", "Built for", "Operators", "State", "Earlier", "Path"].map(String::from);
    let mut text = format_table([heading].into_iter().chain(vendors.iter().map(format_row)));
    for status in vendors {
        text.extend(
            status.damage.iter().take(MAX_PRINTED_DAMAGE_LINES).map(|damage| format!("\n{}: {damage}", status.vendor)),
        );
        if status.damage.len() > MAX_PRINTED_DAMAGE_LINES {
            text += &format!("\n{}: and {} more", status.vendor, status.damage.len() - MAX_PRINTED_DAMAGE_LINES);
        }
    }
    text
}

fn format_row(status: &VendorStatus) -> [String; 7] {
    let mut state = vec![match (&status.version, status.damage.is_empty()) {
        (_, false) => "damaged",
        (InstalledVersion::Package { .. }, true) => "intact",
        (InstalledVersion::Foreign { .. }, true) => "unchecked",
    }];
    let build_target = match &status.version {
        InstalledVersion::Package { identity, .. } => {
            state.extend(
                identity.partial.then_some("partial").into_iter().chain(identity.emulated.then_some("emulated")),
            );
            identity
                .cann
                .iter()
                .map(|cann| format!("CANN {cann}"))
                .chain(identity.socs.clone())
                .collect::<Vec<_>>()
                .join(", ")
        }
        InstalledVersion::Foreign { compiler_version } => {
            compiler_version.iter().map(|version| format!("compiler {version}")).collect()
        }
    };
    if let Some(receipt) = &status.receipt {
        state.extend(receipt.signer.is_none().then_some("signature unchecked"));
        state.extend((!receipt.overrides.is_empty()).then_some("forced"));
    }
    let previous_versions: Vec<String> = status.previous_versions.iter().map(InstalledVersion::to_string).collect();
    let (version, path) = (status.version.to_string(), status.path.display().to_string());
    [
        status.vendor.clone(),
        version,
        build_target,
        status.operators.len().to_string(),
        state.join(", "),
        previous_versions.join(", "),
        path,
    ]
}
