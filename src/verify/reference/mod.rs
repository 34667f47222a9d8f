//! Reference implementations: user code that computes an operator's expected outputs in float64.

mod baseline;
mod cpp;
mod interface;
mod python;

use std::path::Path;

use anyhow::{Context, Result};
pub(super) use baseline::save_baseline_output;
pub use interface::ReferenceImplementation;
use omni_numerics::HostArray;
use rand::RngExt;

use super::case::{ArraysByName, VerificationCase};
use super::job::{ReferenceLanguage, VerificationJob};
use super::request::CaseMode;

/// The header that a C++ reference includes.
pub(crate) const REFERENCE_HEADER: &str = include_str!("omni_reference.h");
pub(crate) const REFERENCE_HEADER_NAME: &str = "omni_reference.h";

pub(crate) type OptionalReference = Option<Box<dyn ReferenceImplementation>>;

pub(crate) fn load_reference(job: &VerificationJob) -> Result<OptionalReference> {
    let reference = load_user_reference(job)?;
    if job.options.baseline_sha256.is_none() || job.is_baseline {
        return Ok(reference);
    }
    Ok(Some(Box::new(baseline::BaselineReference::new(job, reference)?)))
}

fn load_user_reference(job: &VerificationJob) -> Result<OptionalReference> {
    let Some(path) = job.reference_path.as_deref().map(Path::new) else { return Ok(None) };
    Ok(Some(match job.language {
        ReferenceLanguage::Cpp => Box::new(cpp::CppReference::load(path).context("Failed to load the reference")?),
        ReferenceLanguage::Python => Box::new(python::PythonReference::spawn(path)?),
    }))
}

/// The inputs of `case`, rounded to their dtypes.
pub(crate) fn prepare_inputs(reference: &mut OptionalReference, case: &VerificationCase) -> Result<ArraysByName> {
    supply_inputs(reference.as_mut(), case)
}

/// If `case` is one rank's part, adds the inputs of every rank, under names such as `x@1`.
fn add_rank_inputs(
    reference: &mut Box<dyn ReferenceImplementation>,
    case: &VerificationCase,
    inputs: &mut ArraysByName,
) -> Result<()> {
    let Some((_, rank_count)) = case.get_rank() else { return Ok(()) };
    for rank in 0..rank_count {
        let request = case.select_rank(case.job, rank, rank_count);
        for (name, mut arrays) in supply_inputs(Some(reference), &VerificationCase { request: &request, ..*case })? {
            arrays.iter_mut().for_each(HostArray::resolve_integers);
            inputs.insert(format!("{name}@{rank}"), arrays);
        }
    }
    Ok(())
}

fn supply_inputs(
    reference: Option<&mut Box<dyn ReferenceImplementation>>,
    case: &VerificationCase,
) -> Result<ArraysByName> {
    let mut inputs = case.generate_inputs(&case.job.info.inputs)?;
    if let Some(reference) = reference.filter(|_| !case.list_supplied_inputs().is_empty()) {
        reference.supply_inputs(case, &mut inputs, case.create_rng("the reference").random())?;
        inputs.values_mut().flatten().try_for_each(HostArray::round_values)?;
    }
    Ok(inputs)
}

/// The expected outputs of `case` for `inputs`. They have only their shapes if the case compares nothing.
pub(crate) fn compute_expected_outputs(
    reference: &mut OptionalReference,
    case: &VerificationCase,
    mut inputs: ArraysByName,
) -> Result<ArraysByName> {
    let mut outputs = case.allocate_arrays(case.job.iter_outputs())?;
    for (name, arrays) in &mut outputs {
        if let Some(in_place_input) = inputs.get(name) {
            arrays.clone_from(in_place_input);
        }
    }
    if let Some(reference) = reference.as_mut().filter(|_| case.is_compared()) {
        add_rank_inputs(reference, case, &mut inputs)?;
        reference.compute_outputs(case, &mut inputs, &mut outputs)?;
    }
    if case.mode != CaseMode::Listed {
        // NaN shows that the derived inputs are outside the operator's domain.
        outputs.values_mut().flatten().for_each(HostArray::ignore_nan_elements);
    }
    Ok(outputs)
}
