//! The record of a benchmark: its table, and its comparison with an earlier one.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use omni_core::digest::Digest;
use omni_core::files;
use omni_package::verification::{
    BenchProtocol, DeviceInfo, ExecutionCost, Measurement, VerificationBackend, VerificationRecord,
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct BenchRecord {
    format: u32,
    pub op_type: String,
    pub package: String,
    pub package_sha256: Digest,
    #[serde(rename = "on")]
    pub backend: VerificationBackend,
    pub device: DeviceInfo,
    /// Absent on the emulator, where nothing is timed.
    pub protocol: Option<BenchProtocol>,
    pub cases: IndexMap<String, Measurement>,
}

impl BenchRecord {
    const FORMAT: u32 = 1;

    /// The measurements in the record of a run in which every case passed.
    pub(crate) fn from_verification_record(record: VerificationRecord, name: &str) -> Result<Self> {
        let operator = record.operators.into_iter().find(|operator| operator.name == name);
        let operator = operator.with_context(|| format!("`{name}` is not in `{}`", record.package))?;
        let measurements = operator.cases.into_iter().filter_map(|case| Some((case.name, case.measurement?)));
        let cases: IndexMap<_, _> = measurements.collect();
        let device = record.device.filter(|_| !cases.is_empty());
        Ok(Self {
            format: Self::FORMAT,
            device: device
                .with_context(|| format!("Nothing of `{name}` was measured: {}", operator.skip_reasons.join("; ")))?,
            op_type: operator.op_type,
            package: record.package,
            package_sha256: record.package_sha256,
            backend: record.backend,
            protocol: record.options.bench_protocol.filter(|_| record.backend == VerificationBackend::Npu),
            cases,
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        files::parse_versioned_json(files::read_text(path)?.as_bytes(), path.display(), Self::FORMAT)
    }

    /// Formats the record as a Markdown heading and table.
    pub(crate) fn render_markdown(&self) -> String {
        let (op_type, chip) = (&self.op_type, &self.device.chip);
        let (heading, mut columns) = match self.protocol {
            Some(BenchProtocol { warmup_count: warmups, sample_count: samples, repeat_count: repeats }) => (
                format!(
                    "**{op_type}** on {chip}: the median of {repeats} repeats of {samples} launches, \
                     after {warmups} warm-ups."
                ),
                vec!["Case", "Time (µs)", "Range (µs)"],
            ),
            None => (
                format!("**{op_type}** on the emulator, as {chip}: counts of work, which are not times."),
                vec!["Case", "Launches", "Bytes moved", "Vector instructions"],
            ),
        };
        if self.cases.values().any(|case| case.baseline.is_some()) {
            let time_columns = ["Baseline (µs)", "Baseline's range (µs)", "Speed-up"];
            let count_columns = ["Baseline's launches", "Baseline's bytes", "Baseline's instructions"];
            columns.extend(if self.protocol.is_some() { time_columns } else { count_columns });
        }
        let mut text = format!("{heading}\n\n| {} |\n|:--|{}\n", columns.join(" | "), "--:|".repeat(columns.len() - 1));
        for (name, case) in &self.cases {
            let mut cells = [vec![format!("`{name}`")], case.operator.format_cells()].concat();
            cells.extend(case.baseline.into_iter().flat_map(ExecutionCost::format_cells));
            if let (ExecutionCost::Time { median_us: operator_us, .. }, Some(ExecutionCost::Time { median_us, .. })) =
                (case.operator, case.baseline)
            {
                cells.push(format!("{:.2}x", median_us / operator_us));
            }
            cells.resize(columns.len(), String::new());
            text += &format!("| {} |\n", cells.join(" | "));
        }
        if let Some(name) = self.cases.values().find_map(|case| case.missing_baseline_function.as_ref()) {
            text += &format!("\nThe baseline did not run: `{name}` needs an NPU.\n");
        }
        text
    }

    /// Fails if a metric of a case in both records has grown by more than `max_growth_percent`. Returns the number of
    /// compared cases.
    pub(crate) fn ensure_no_regression(&self, previous_record: &Self, max_growth_percent: f64) -> Result<usize> {
        let describe_subject =
            |record: &Self| format!("{} on {} ({})", record.op_type, record.device.chip, record.backend);
        let (current_value, previous_value) = (describe_subject(self), describe_subject(previous_record));
        ensure!(
            current_value == previous_value,
            "The earlier record measured {previous_value}, which cannot be compared with {current_value}"
        );
        let pairs: Vec<_> =
            self.cases.iter().filter_map(|(name, case)| Some((name, case, previous_record.cases.get(name)?))).collect();
        ensure!(!pairs.is_empty(), "The earlier record has no case name in common with this run");
        let mut regressions = Vec::new();
        for (name, case, previous_case) in &pairs {
            for ((unit, current_value), (_, previous_value)) in
                case.operator.list_metrics().into_iter().zip(previous_case.operator.list_metrics())
            {
                if current_value > previous_value * (1.0 + max_growth_percent / 100.0) {
                    let [current_value, previous_value] =
                        [current_value, previous_value].map(|figure| (figure * 100.0).round() / 100.0);
                    regressions.push(format!("\n  {name}: {current_value} {unit}, up from {previous_value}"));
                }
            }
        }
        let package = &previous_record.package;
        ensure!(
            regressions.is_empty(),
            "More than {max_growth_percent}% worse than `{package}`:{}",
            regressions.concat()
        );
        Ok(pairs.len())
    }
}
