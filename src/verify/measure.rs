//! Measures a case and its baseline: device time on an NPU, and launch, byte and instruction counts on the emulator.

use anyhow::{Context, Result, ensure};
use omni_core::aclnn::CallSpec;
use omni_package::verification::{BenchProtocol, ExecutionCost, Measurement};

use super::acl::{AclRuntime, AclnnCall, DeviceTimer, LookupScope};
use super::case_execution::CaseExecution;
use super::outcome::CaseOutcome;
use crate::workspace::verify_spec::BaselineCall;

/// Measures `call`, which has passed. The baseline runs on the same inputs, and must pass too.
pub(crate) fn measure_case(
    execution: &CaseExecution,
    runtime: &AclRuntime,
    call: AclnnCall,
    protocol: BenchProtocol,
) -> Result<Measurement> {
    let case = execution.case;
    let bench = &case.job.spec.bench;
    let mut measurement = Measurement {
        operator: measure_cost(runtime, &[call], protocol)?,
        baseline: None,
        missing_baseline_function: None,
    };

    let is_applicable = |call: &&BaselineCall| {
        let kind = |name: &String| case.job.info.attrs.iter().find(|attr| attr.name == *name).map(|attr| attr.kind);
        call.condition
            .iter()
            .all(|(name, value)| kind(name).and_then(|kind| value.coerce_to(kind)).as_ref() == case.attrs.get(name))
    };
    let steps: Vec<&BaselineCall> = bench.baseline.iter().filter(is_applicable).collect();
    if let Some(unavailable_step) = steps.iter().find(|step| !runtime.has_operator(&step.name)) {
        let name = &unavailable_step.name;
        ensure!(runtime.is_emulator(), "the baseline's `{name}` is in neither CANN's kernels package nor this one");
        measurement.missing_baseline_function = Some(name.clone());
    } else if !steps.is_empty() {
        measurement.baseline =
            Some(measure_baseline(execution, runtime, &steps, protocol).context("the baseline failed")?);
    }
    Ok(measurement)
}

fn measure_baseline(
    execution: &CaseExecution,
    runtime: &AclRuntime,
    steps: &[&BaselineCall],
    protocol: BenchProtocol,
) -> Result<ExecutionCost> {
    let job = execution.case.job;
    let signature = job.spec.bench.extend_signature(&job.info);
    let operands = execution.upload_tensors(runtime, &signature)?;
    let call = |step: &&BaselineCall| {
        let spec = CallSpec { name: Some(step.name.clone()), args: Some(step.args.clone()) };
        AclnnCall::new(runtime, &spec, &operands, LookupScope::Any)
    };
    let calls = steps.iter().map(call).collect::<Result<Vec<_>>>()?;
    calls.iter().try_for_each(|call| call.run(call.prepare_launch()?))?;
    let mut outcome = CaseOutcome::default();
    execution.check_device_tensors(&operands, &mut outcome)?;
    ensure!(outcome.record.failures.is_empty(), "{}", outcome.record.failures.join("\n"));
    measure_cost(runtime, &calls, protocol)
}

fn measure_cost(runtime: &AclRuntime, calls: &[AclnnCall], protocol: BenchProtocol) -> Result<ExecutionCost> {
    if runtime.is_emulator() {
        return count_work(runtime, calls);
    }
    let timer = DeviceTimer::new(runtime)?;
    for _ in 0..protocol.warmup_count {
        timer.measure_mean_us(calls, 1)?;
    }
    let mut durations_us = (0..protocol.repeat_count)
        .map(|_| timer.measure_mean_us(calls, protocol.sample_count))
        .collect::<Result<Vec<_>>>()?;
    durations_us.sort_by(f64::total_cmp);
    let median_us = (durations_us[(durations_us.len() - 1) / 2] + durations_us[durations_us.len() / 2]) / 2.0;
    Ok(ExecutionCost::Time { median_us, min_us: durations_us[0], max_us: durations_us[durations_us.len() - 1] })
}

fn count_work(runtime: &AclRuntime, calls: &[AclnnCall]) -> Result<ExecutionCost> {
    let (mut launches, mut bytes_moved, mut vector_instructions) = (0, 0, 0);
    for call in calls {
        call.run(call.prepare_launch()?)?;
        if let Some(launch) = runtime.get_last_launch()?.filter(|launch| launch.block_dim > 0) {
            launches += 1;
            bytes_moved += launch.stats.bytes_read + launch.stats.bytes_written;
            vector_instructions += launch.stats.vector_instruction_count;
        }
    }
    Ok(ExecutionCost::Work { launch_count: launches, bytes_moved, vector_instruction_count: vector_instructions })
}
