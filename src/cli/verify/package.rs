//! `verify`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use omni_core::format_count;
use omni_core::target::TargetCatalog;
use omni_package::verification::{OperatorRecord, VerificationBackend, VerificationOptions, VerificationRecord};

use super::selection::CaseSelectionArgs;
use crate::build::{RecordUpdate, verify_package};
use crate::cli::output::{CommandContext, format_path, format_table};
use crate::cli::package::{SigningArgs, TrustArgs};
use crate::cli::progress::RunArgs;

/// Run a package's cases on this machine, and record the result
#[derive(clap::Args)]
pub struct Args {
    /// The `.run` file, with its `.cases.json` and both signatures beside it
    package: PathBuf,
    /// Only these operators
    #[arg(long = "op", value_name = "NAME", value_delimiter = ',')]
    operators: Vec<String>,
    /// Write the record here [default: beside the package, if every case passes and no such pass is recorded yet]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Compare the outputs with those of this earlier package, and not with the references; no record is written
    #[arg(long, value_name = "PKG", conflicts_with = "out")]
    baseline: Option<PathBuf>,
    /// For an emulated package, the device to emulate, such as `Ascend910B3` [default: the first of its SoC family]
    #[arg(long, value_name = "DEVICE")]
    soc: Option<String>,
    #[command(flatten)]
    selection: CaseSelectionArgs,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    signing: SigningArgs,
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let options = VerificationOptions { soc_names: Vec::from_iter(self.soc), ..self.selection.to_options() };
        let paths = PackagePaths { package: &self.package, baseline: self.baseline.as_deref() };
        let mut record = run_cases(context, paths, &self.operators, &options, &self.trust, &self.run)?;
        let mut command = format!("omni-pack verify {}", shlex::try_quote(&self.package.to_string_lossy())?);
        for name in &options.soc_names {
            command += &format!(" --soc {}", shlex::try_quote(name)?);
        }
        // Neither package is known to be right, so the result does not change the package's record.
        if let Some(path) = &self.baseline {
            ensure!(record.backend != VerificationBackend::None, "`{}` has no case that can run here", record.package);
            context.print_result(&record, || format_record(&record, None))?;
            return record
                .ensure_passed(&format!("{command} --baseline {}", shlex::try_quote(&path.to_string_lossy())?));
        }
        let update = RecordUpdate {
            package_path: &self.package,
            operators: &self.operators,
            output_path: self.out.as_deref(),
            trust: &self.trust.load()?,
            open_signer: &|| self.signing.load_signer(),
            report_warning: &|warning| context.print_warning(warning),
        };
        let output_path = update.store_record(&mut record)?;
        context.print_result(&record, || format_record(&record, output_path.as_deref()))?;
        record.ensure_passed(&command)
    }
}

#[derive(Clone, Copy)]
struct PackagePaths<'a> {
    package: &'a Path,
    baseline: Option<&'a Path>,
}

/// Runs the cases of a package that was built earlier, perhaps elsewhere.
pub(crate) fn run_package_cases(
    context: &CommandContext,
    path: &Path,
    operators: &[String],
    options: &VerificationOptions,
    trust: &TrustArgs,
    run_args: &RunArgs,
) -> Result<VerificationRecord> {
    run_cases(context, PackagePaths { package: path, baseline: None }, operators, options, trust, run_args)
}

fn run_cases(
    context: &CommandContext,
    paths: PackagePaths,
    operators: &[String],
    options: &VerificationOptions,
    trust: &TrustArgs,
    run_args: &RunArgs,
) -> Result<VerificationRecord> {
    let (mut options, mut run_args, mut catalog) = (options.clone(), run_args.clone(), TargetCatalog::load_builtin());
    if let Some(workspace) = context.load_optional_workspace()? {
        options.farm_npus = run_args.list_remote_npu_socs(&workspace)?;
        (run_args, catalog) = (run_args.with_workspace(&workspace), workspace.catalog);
    }
    verify_package(paths.package, paths.baseline, &trust.load()?, operators, &options, &catalog, &|graph, cache| {
        run_args.run(graph, cache)
    })
}

fn format_record(record: &VerificationRecord, output_path: Option<&Path>) -> String {
    let format_row = |operator: &OperatorRecord| {
        let tolerance_used = operator
            .max_limit_ratio
            .map(|tolerance_used| format!("{:.0}% of the tolerance used", tolerance_used * 100.0));
        let mut pass_summary =
            format!("{} of {} passed", operator.passed_count, format_count(operator.cases.len(), "case"));
        if operator.derived.passed_count > 0 {
            pass_summary += &format!(", and {}", format_count(operator.derived.passed_count, "derived case"));
        }
        [operator.op_type.clone(), operator.backend.to_string(), pass_summary, tolerance_used.unwrap_or_default()]
    };
    let chip = record.device.as_ref().map_or("", |device| &device.chip);
    let backend_name = match record.backend {
        VerificationBackend::Npu => chip.to_owned(),
        VerificationBackend::Emulator => format!("the emulator, as {chip}"),
        VerificationBackend::Interpreter | VerificationBackend::None => "Triton's interpreter".into(),
    };
    let output_line = output_path.map(|output_path| format!("Wrote {}", format_path(output_path))).unwrap_or_default();
    format!(
        "{} on {backend_name}\n{}{output_line}",
        record.package,
        format_table(record.operators.iter().map(format_row))
    )
}
