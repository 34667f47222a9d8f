//! `emulator`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::{CommandContext, format_path};
use super::progress::RunArgs;
use crate::build::write_emulator_runtime;

#[derive(clap::Subcommand)]
pub enum EmulatorCommand {
    /// Write the emulator's AscendCL libraries and headers, so that your own programs can call emulated packages
    Emulator {
        /// The SoC to emulate
        #[arg(long)]
        soc: String,
        /// The directory to write, which is laid out like a CANN installation
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        run: RunArgs,
    },
}

impl EmulatorCommand {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let Self::Emulator { soc, out: output_directory, run: run_args } = self;
        let soc = context.load_catalog()?.resolve_soc(&soc)?.with_default_device(std::slice::from_ref(&soc));
        let output_directory = std::path::absolute(output_directory)?;
        let script_path = write_emulator_runtime(&soc, &output_directory, &|graph, cache| run_args.run(graph, cache))?;
        let format_text =
            || format!("Wrote the emulated {}; source {} to use it", soc.get_full_name(), format_path(&script_path));
        context.print_result(
            &serde_json::json!({ "path": output_directory, "soc": soc.name, "set_env": script_path }),
            format_text,
        )
    }
}
