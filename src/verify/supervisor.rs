//! Runs a job's cases in worker processes, so that a crash or a hang fails one case and nothing else.

use std::path::Path;

use anyhow::Result;
use omni_core::files;
use omni_package::verification::VerificationBackend;

use super::outcome::{CaseOutcome, JobResults};
use super::request::CaseRequest;
use super::session::{WorkerSession, open_worker_log};
use super::{VerificationJob, coverage, derived, launch_monitor, paths};

/// After this many consecutive timeouts, the remaining cases fail without running, since each would time out too.
const MAX_CONSECUTIVE_TIMEOUTS: usize = 3;

/// Runs the job in the current directory, and writes its results there. Failed cases are results too.
pub(crate) fn supervise_job() -> Result<()> {
    let job_result = run_job();
    std::io::copy(&mut open_worker_log()?.file(), &mut std::io::stderr())?;
    job_result
}

fn run_job() -> Result<()> {
    let job = VerificationJob::read()?;
    let cases = job.list_cases()?;
    let (mut session, mut results) = (WorkerSession::new(&job)?, JobResults::default());
    for case in &cases {
        let timeout_count = results.outcomes.iter().rev().take_while(|outcome| outcome.timed_out).count();
        results.outcomes.push(if timeout_count < MAX_CONSECUTIVE_TIMEOUTS {
            session.run_case(case)?
        } else {
            let reason = format!("not run, since {MAX_CONSECUTIVE_TIMEOUTS} consecutive cases timed out");
            CaseOutcome { timed_out: true, ..CaseOutcome::from_case(case).with_failure(reason) }
        });
    }
    let has_run = super::hand_written::record_skipped_cases(&job, &mut results);
    let has_comparisons =
        has_run && job.options.bench_protocol.is_none() && job.has_expected_outputs() && !cases.is_empty();
    if has_comparisons && cases.len() == job.without_case_filter().list_cases()?.len() {
        coverage::check_coverage(&job, &mut results);
    }
    if has_run && job.has_derived_cases() && results.outcomes.iter().all(CaseOutcome::has_passed) {
        derived::run_derived_cases(&mut session, &cases, &mut results)?;
    }
    session.stop_worker();
    if job.backend == VerificationBackend::Npu && job.has_kernel && job.reference_path.is_some() {
        check_kernel_origin(&mut session, &cases, &mut results.outcomes)?;
    }
    results.device = session.device;
    if results.is_volatile || results.outcomes.iter().any(|outcome| outcome.is_volatile) {
        files::write(Path::new(omni_exec::DO_NOT_CACHE_FILE), "")?;
    }
    files::write(Path::new(paths::RESULTS_FILE), serde_json::to_vec(&results)?)
}

/// Correct outputs may come from a built-in operator or from another vendor. So the runtime must have opened a kernel
/// of the package, and the same case must fail after the kernels are truncated.
fn check_kernel_origin(session: &mut WorkerSession, cases: &[CaseRequest], outcomes: &mut [CaseOutcome]) -> Result<()> {
    let reason = match outcomes.iter().position(|outcome| outcome.has_passed() && outcome.record.binary.is_some()) {
        None => "the runtime read none of the package's kernels",
        Some(index) => {
            launch_monitor::truncate_kernels(session.job)?;
            let control_outcome = session.run_case(&cases[index])?;
            session.stop_worker();
            if !control_outcome.has_passed() {
                return Ok(());
            }
            "it passes with the package's kernels emptied"
        }
    };
    for outcome in outcomes.iter_mut().filter(|outcome| outcome.has_passed()) {
        outcome.record.failures.push(format!("the outputs match, but another operator computed them: {reason}"));
    }
    Ok(())
}
