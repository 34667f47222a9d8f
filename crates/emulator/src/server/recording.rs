//! Saves each launch's arguments and results to the directory that `omni-pack test --record` names.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use memmap2::MmapRaw;
use omni_core::digest::Digest;
use omni_core::files;
use omni_core::opp::{AttrValue, DType};
use omni_core::target::Soc;
use serde::{Deserialize, Serialize};

use super::arguments::{BoundArguments, BoundTensor, is_plain_format};
use super::protocol::LaunchRequest;
use super::staging::LaunchStaging;

/// Names the directory. Each distinct call leaves `<id>.json` there and, unless it is skipped, `<id>.bin`.
pub const RECORDING_VARIABLE: &str = "OMNI_PACK_RECORDING";

const MAX_CALL_BYTES: usize = 32 << 20;

#[derive(Serialize, Deserialize)]
pub struct RecordedCall {
    pub op_type: String,
    /// The index of its combination of dtypes.
    pub column: usize,
    pub tiling_key: u64,
    /// In the definition's order, as are the tensors. An absent tensor is an empty list.
    pub attrs: Vec<AttrValue>,
    pub inputs: Vec<Vec<RecordedTensor>>,
    pub outputs: Vec<Vec<RecordedTensor>>,
    /// Why the call's values were not saved.
    pub skip_reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RecordedTensor {
    pub shape: Vec<i64>,
    pub dtype: DType,
    /// Its elements in the `.bin` file, in row-major order.
    pub values: Range<usize>,
    /// One byte for each element of an output: 1 where the launch did not change it. Empty if it changed all.
    pub unchanged_mask: Range<usize>,
}

pub(super) struct CallRecorder<'a> {
    arguments: &'a BoundArguments<'a>,
    launch: &'a LaunchRequest,
    path: PathBuf,
    call: RecordedCall,
    /// The inputs' values, then the outputs' from before the launch.
    initial_values: Result<Vec<Vec<u8>>>,
}

impl<'a> CallRecorder<'a> {
    /// Reads the tensors before the launch. `None` unless calls are recorded and this one has new shapes or attributes.
    pub fn start(
        memory: &MmapRaw,
        soc: &Soc,
        arguments: &'a BoundArguments<'a>,
        launch: &'a LaunchRequest,
    ) -> Option<Self> {
        let directory = PathBuf::from(std::env::var_os(RECORDING_VARIABLE)?);
        let describe_tensors = |tensors: &Vec<Option<BoundTensor>>| {
            let describe_tensor = |tensor: &BoundTensor| RecordedTensor {
                shape: tensor.operand.dims.clone(),
                dtype: tensor.operand.dtype,
                values: 0..0,
                unchanged_mask: 0..0,
            };
            tensors.iter().flatten().map(describe_tensor).collect()
        };
        let call = RecordedCall {
            op_type: arguments.op_info.op_type.clone(),
            column: arguments.column,
            tiling_key: launch.plan.tiling.as_ref()?.key,
            attrs: arguments.to_host_call(soc, false).attrs.iter().map(|(_, value)| value.clone()).collect(),
            inputs: arguments.inputs.iter().map(describe_tensors).collect(),
            outputs: arguments.outputs.iter().map(describe_tensors).collect(),
            skip_reason: None,
        };
        let path = directory.join(format!("{}.json", Digest::from_bytes(serde_json::json!(call).to_string())));
        if path.exists() {
            return None;
        }
        let mut recorder = Self { arguments, launch, path, call, initial_values: Ok(Vec::new()) };
        recorder.initial_values = recorder.read_tensors(memory);
        Some(recorder)
    }

    /// Reads the outputs after the launch, and writes the files.
    pub fn finish(mut self, memory: &MmapRaw) -> Result<()> {
        match self.collect_values(memory) {
            Ok(bytes) => files::write_atomic(&self.path.with_extension("bin"), bytes, 0o644)?,
            Err(reason) => self.call.skip_reason = Some(reason.to_string()),
        }
        files::write_atomic(&self.path, serde_json::to_vec(&self.call)?, 0o644)
    }

    fn read_tensors(&self, memory: &MmapRaw) -> Result<Vec<Vec<u8>>> {
        let tensors = self.arguments.inputs.iter().chain(&self.arguments.outputs).flatten().flatten();
        let size_bytes: usize = tensors.clone().map(|tensor| tensor.operand.size_bytes).sum();
        ensure!(size_bytes <= MAX_CALL_BYTES, "the tensors have more than {} MiB", MAX_CALL_BYTES >> 20);
        let read_tensor = |tensor: &BoundTensor<'a>| {
            let operand = &tensor.operand;
            ensure!(is_plain_format(operand.format), "a tensor has the format {}", operand.format);
            ensure!(operand.dtype.get_bit_count() >= 8, "a tensor has the dtype {}", operand.dtype);
            match tensor.view {
                _ if operand.size_bytes == 0 => Some(Vec::new()),
                Some(_) => LaunchStaging::read_values(memory, &self.launch.tensor_addresses, tensor),
                None => operand.values.clone(),
            }
            .context("a tensor is not in device memory")
        };
        tensors.map(read_tensor).collect()
    }

    fn collect_values(&mut self, memory: &MmapRaw) -> Result<Vec<u8>> {
        let initial_values = std::mem::replace(&mut self.initial_values, Ok(Vec::new()))?;
        let mut values = initial_values.into_iter().zip(self.read_tensors(memory)?);
        let mut bytes = Vec::new();
        let mut append_bytes = |part: Vec<u8>| {
            bytes.extend_from_slice(&part);
            bytes.len() - part.len()..bytes.len()
        };
        let info = self.arguments.op_info;
        for (input, tensors) in info.inputs.iter().zip(&mut self.call.inputs) {
            let is_in_place = info.outputs.iter().any(|output| output.name == input.name);
            for (tensor, (before, after)) in tensors.iter_mut().zip(&mut values) {
                ensure!(is_in_place || before == after, "the input `{}` changes, and is no output", input.name);
                tensor.values = append_bytes(before);
            }
        }
        for (output, tensors) in info.outputs.iter().zip(&mut self.call.outputs) {
            let is_in_place = info.inputs.iter().any(|input| input.name == output.name);
            for (tensor, (before, after)) in tensors.iter_mut().zip(&mut values) {
                let element_bytes = tensor.dtype.get_bit_count() / 8;
                let elements = before.chunks(element_bytes).zip(after.chunks(element_bytes));
                let mask: Vec<u8> = elements.map(|(before, after)| u8::from(before == after)).collect();
                if !is_in_place && mask.contains(&1) {
                    tensor.unchanged_mask = append_bytes(mask);
                }
                tensor.values = append_bytes(after);
            }
        }
        Ok(bytes)
    }
}
