//! `doctor`.

use anyhow::{Result, ensure};
use omni_package::install::{Diagnosis, LoaderEnvironment, NodeInfo, diagnose};

use super::install_path::{InstallPathArgs, probe_node};
use crate::cli::output::CommandContext;

#[derive(clap::Args)]
pub struct Args {
    /// The function that was not found, such as `aclnnFoo` [default: examine every vendor]
    symbol: Option<String>,
    #[command(flatten)]
    install_path: InstallPathArgs,
    /// This node's SoC, where it cannot be detected
    #[arg(long)]
    soc: Option<String>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let environment = LoaderEnvironment::from_process();
        let node = probe_node(&environment, &self.install_path, self.soc.as_deref())?;
        let diagnosis =
            diagnose(&environment, &node, self.install_path.get_existing_root()?.as_deref(), self.symbol.as_deref());
        let mut document = serde_json::json!(diagnosis);
        document["node"] = serde_json::json!(node);
        context.print_result(&document, || format_diagnosis(&node, &diagnosis, self.symbol.as_deref()))?;
        ensure!(
            diagnosis.findings.is_empty(),
            "Found {}",
            omni_core::format_count(diagnosis.findings.len(), "problem")
        );
        Ok(())
    }
}

fn format_diagnosis(node: &NodeInfo, diagnosis: &Diagnosis, symbol: Option<&str>) -> String {
    let cann = node.cann.as_ref().map_or("not found".into(), |cann| cann.home.display().to_string());
    let mut text = format!("SoC: {} ({})\nCANN: {cann}\n", node.soc.as_deref().unwrap_or("unknown"), node.chip);
    text.extend(diagnosis.search_path.iter().map(|directory| format!("Loaders search: {}\n", directory.display())));
    text.extend(diagnosis.notes.iter().map(|note| format!("note: {note}\n")));
    if let (Some(symbol), Some(provider)) = (symbol, &diagnosis.provider) {
        text += &format!("`{symbol}` comes from {}\n", provider.display());
    }
    text.extend(
        diagnosis.findings.iter().map(|finding| format!("\nproblem: {}\nhint: {}\n", finding.message, finding.hint)),
    );
    if !diagnosis.unmatched_symbols.is_empty() {
        text += &format!(
            "\nNot checked: no operator is named after {}. Such a function works only if it calls other operators.",
            diagnosis.unmatched_symbols.join(", ")
        );
    } else if diagnosis.findings.is_empty() {
        text +=
            "No problem was found. A program reads these paths once, so restart one that began before they were set.";
    }
    text
}
