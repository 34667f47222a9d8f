//! The interface that C++ and Python references implement.

use anyhow::Result;

use crate::verify::case::{ArraysByName, VerificationCase};

pub trait ReferenceImplementation {
    /// Sets the inputs that [`VerificationCase::list_supplied_inputs`] names.
    fn supply_inputs(&mut self, case: &VerificationCase, inputs: &mut ArraysByName, seed: u64) -> Result<()>;
    /// It may use `inputs` as scratch space.
    fn compute_outputs(
        &mut self,
        case: &VerificationCase,
        inputs: &mut ArraysByName,
        outputs: &mut ArraysByName,
    ) -> Result<()>;
}
