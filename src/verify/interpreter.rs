//! Runs a packaged Triton operator on the CPU, under Triton's interpreter.

use std::path::Path;

use anyhow::Result;
use omni_core::opp::layout;
use omni_numerics::{GUARD_BYTES, GuardedTensor};
use serde_json::json;

use super::case_execution::CaseExecution;
use super::outcome::CaseOutcome;
use super::python::PythonProcess;

pub struct TritonInterpreter(PythonProcess);

impl TritonInterpreter {
    pub fn spawn(vendor_directory: &Path, operator: &str) -> Result<Self> {
        let loader = vendor_directory.join(layout::PYTHON_LOADER);
        let mut process =
            PythonProcess::spawn(include_str!("interpreter.py"), &[loader.as_os_str(), operator.as_ref()])?;
        process.read_reply()?;
        Ok(Self(process))
    }

    pub fn run(&mut self, execution: &CaseExecution, outcome: &mut CaseOutcome) -> Result<()> {
        let describe_tensor = |tensor: &GuardedTensor| json!({ "dtype": tensor.dtype, "shape": tensor.shape, "bytes": tensor.initial_buffer.len() });
        let tensors =
            Vec::from_iter(execution.staged_tensors.values().map(|tensors| tensors.first().map(describe_tensor)));
        let request = json!({ "tensors": tensors, "attrs": execution.case.attrs, "guard": GUARD_BYTES });
        self.0.send_request(
            &request,
            execution.staged_tensors.values().flatten().map(|tensor| &tensor.initial_buffer[..]),
        )?;
        self.0.read_reply()?;
        for (name, tensors) in &execution.staged_tensors {
            for (index, tensor) in tensors.iter().enumerate() {
                let mut bytes = vec![0; tensor.initial_buffer.len()];
                self.0.read(&mut bytes)?;
                execution.check_tensor(name, index, &bytes, outcome)?;
            }
        }
        Ok(())
    }
}
