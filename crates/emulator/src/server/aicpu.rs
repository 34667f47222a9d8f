//! Runs an AI CPU kernel on guarded copies of its tensors.

use std::ffi::CString;
use std::ops::Range;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use memmap2::MmapRaw;
use omni_core::opp::DType;
use serde::Deserialize;

use super::LaunchReport;
use super::arguments::build_device_operand;
use super::crash::{CrashContext, run_with_context};
use super::guarded_buffer::GuardedBuffer;
use super::packages::InstalledPackages;
use super::protocol::{AclnnArgument, AclnnStatus, DeviceAddress, DeviceReply, TensorView};
use crate::host::aicpu::{AICPU_LIBRARY_PATH, AicpuAttribute, AicpuLibrary, AicpuStatus, AttributeKind, RawTensor};

#[derive(Deserialize)]
pub struct AicpuRequest {
    op_type: String,
    input_count: usize,
    attribute_names: Vec<String>,
    /// The inputs, the outputs, and then an attribute for each of `attribute_names`.
    arguments: Vec<Option<AclnnArgument>>,
    addresses: Vec<Option<DeviceAddress>>,
}

/// The copy of a range of device memory. Tensors with the same range share one.
struct TensorBuffer {
    name: String,
    device_range: Range<usize>,
    buffer: GuardedBuffer,
    initial_bytes: Vec<u8>,
}

pub(super) fn launch_kernel(
    request: &AicpuRequest,
    memory: &MmapRaw,
    packages: &InstalledPackages,
    socket: &UnixStream,
) -> Result<DeviceReply, DeviceReply> {
    let subject = format!("The AI CPU kernel of {}", request.op_type);
    // SAFETY: the caller waits for this launch before it accesses device memory, and no other kernel is running.
    let memory = unsafe { std::slice::from_raw_parts_mut(memory.as_mut_ptr(), memory.len()) };
    let status = run_kernel(request, memory, packages, socket, &subject);
    let (status, reason) = match status.unwrap_or_else(|error| AicpuStatus::Failed(format!("{error:#}"))) {
        AicpuStatus::Succeeded => {
            let report = LaunchReport { op_type: request.op_type.clone(), ..LaunchReport::default() };
            return Ok(DeviceReply::from_serializable(report));
        }
        AicpuStatus::Failed(reason) => (AclnnStatus::AicpuFault, reason),
        AicpuStatus::NotEmulated(reason) => (AclnnStatus::NotEmulated, reason),
        AicpuStatus::NotRegistered => {
            (AclnnStatus::AicpuFault, "no installed package registers it with `REGISTER_CPU_KERNEL`".into())
        }
    };
    Err(status.with_message(format!("{subject} failed: {reason}")))
}

fn run_kernel(
    request: &AicpuRequest,
    memory: &mut [u8],
    packages: &InstalledPackages,
    socket: &UnixStream,
    subject: &str,
) -> Result<AicpuStatus> {
    let tensor_count = request.arguments.len().saturating_sub(request.attribute_names.len());
    let (tensor_arguments, attribute_arguments) = request.arguments.split_at(tensor_count);
    let (inputs, outputs) = tensor_arguments.split_at_checked(request.input_count).context("it lacks inputs")?;
    let (inputs, outputs) = (flatten_views(inputs)?, flatten_views(outputs)?);
    let mut buffers = Vec::new();
    let mut tensors = Vec::new();
    for (role, views) in [("input", &inputs), ("output", &outputs)] {
        for (index, view) in views.iter().enumerate() {
            let name = format!("{role} {index}");
            tensors.push(stage_tensor(*view, &name, &request.addresses, memory, &mut buffers).context(name)?);
        }
    }
    let attributes = request.attribute_names.iter().zip(attribute_arguments);
    let attributes = attributes.filter_map(|(name, argument)| Some(to_attribute(name, argument.as_ref()?)));
    let attributes = attributes.collect::<Result<Vec<_>>>()?;
    let op_type = CString::new(request.op_type.as_str())?;

    let guarded_ranges = buffers.iter().map(|tensor| (tensor.name.clone(), tensor.buffer.get_address_ranges()));
    let context = CrashContext {
        subject: subject.into(),
        status: AclnnStatus::AicpuFault as i32,
        library_suffix: AICPU_LIBRARY_PATH.into(),
        guarded_ranges: guarded_ranges.collect(),
    };
    let mut status = AicpuStatus::NotRegistered;
    for path in packages.list_existing_files(AICPU_LIBRARY_PATH) {
        if matches!(status, AicpuStatus::NotRegistered) {
            let library = AicpuLibrary::load(&path)?;
            // SAFETY: each tensor points into `request` and `buffers`.
            let run_library = || unsafe { library.run_kernel(&op_type, &tensors, inputs.len(), &attributes) };
            status = run_with_context(socket, context.clone(), run_library);
        }
    }
    for TensorBuffer { name, device_range, mut buffer, initial_bytes } in buffers {
        if let Some(byte_count) = buffer.find_underrun_bytes() {
            bail!("it writes out of bounds, {byte_count} bytes before the start of {name}");
        }
        // An unchanged input must not overwrite an output that overlaps it.
        if *buffer.get_bytes() != *initial_bytes {
            memory[device_range].copy_from_slice(buffer.get_bytes());
        }
    }
    Ok(status)
}

/// A kernel gets each tensor of a list as an argument of its own.
fn flatten_views(arguments: &[Option<AclnnArgument>]) -> Result<Vec<Option<&TensorView>>> {
    let mut views = Vec::new();
    for argument in arguments {
        match argument {
            None => views.push(None),
            Some(AclnnArgument::Tensor(view)) => views.push(Some(view)),
            Some(AclnnArgument::Tensors(list)) => views.extend(list.iter().map(Option::as_ref)),
            Some(_) => bail!("an input or output is no tensor"),
        }
    }
    Ok(views)
}

/// An absent tensor has no dimensions, and neither it nor an empty one has an address.
fn stage_tensor(
    view: Option<&TensorView>,
    name: &str,
    addresses: &[Option<DeviceAddress>],
    memory: &[u8],
    buffers: &mut Vec<TensorBuffer>,
) -> Result<RawTensor> {
    let dims = view.map_or(&[][..], |view| &view.dims);
    let (dtype, format) = view.map_or((0, omni_core::opp::TensorFormat::ND.code()), |view| (view.dtype, view.format));
    let mut tensor =
        RawTensor { dtype, format, rank: dims.len(), dims: dims.as_ptr(), data: std::ptr::null_mut(), size_bytes: 0 };
    let Some(view) = view else { return Ok(tensor) };
    let dtype = DType::from_code(dtype).with_context(|| format!("the dtype {dtype} is not supported"))?;
    tensor.size_bytes = build_device_operand(view, dtype).context("its shape or format is invalid")?.size_bytes;
    if tensor.size_bytes == 0 {
        return Ok(tensor);
    }
    let address =
        addresses.get(view.slot).copied().flatten().context("its address is not in memory from aclrtMalloc")?;
    let start = address.offset as i128 + i128::from(view.offset) * dtype.get_bit_count() as i128 / 8;
    let end = start + tensor.size_bytes as i128;
    ensure!(
        start >= address.start as i128 && end <= address.end.min(memory.len()) as i128,
        "it exceeds its allocation"
    );
    let device_range = start as usize..end as usize;
    let index = buffers.iter().position(|buffer| buffer.device_range == device_range).unwrap_or(buffers.len());
    if index == buffers.len() {
        let initial_bytes = memory[device_range.clone()].to_vec();
        let buffer = GuardedBuffer::from_bytes(&initial_bytes)?;
        buffers.push(TensorBuffer { name: name.into(), device_range, buffer, initial_bytes });
    }
    Ok(RawTensor { data: buffers[index].buffer.get_bytes().as_mut_ptr(), ..tensor })
}

fn to_attribute(name: &str, argument: &AclnnArgument) -> Result<AicpuAttribute> {
    let widen_bytes = |bytes: &[u8]| bytes.iter().copied().map(i64::from).collect();
    let (kind, items) = match argument {
        AclnnArgument::Int(value) => (AttributeKind::Int, vec![*value]),
        AclnnArgument::Float(bits) => (AttributeKind::Float, vec![*bits]),
        AclnnArgument::Bool(value) => (AttributeKind::Bool, vec![i64::from(*value)]),
        AclnnArgument::Text(bytes) => (AttributeKind::Text, widen_bytes(bytes)),
        AclnnArgument::Ints(values) => (AttributeKind::Ints, values.clone()),
        AclnnArgument::Floats(bits) => (AttributeKind::Floats, bits.clone()),
        AclnnArgument::Bools(values) => (AttributeKind::Bools, widen_bytes(values)),
        AclnnArgument::Tensor(_) | AclnnArgument::Tensors(_) => bail!("the attribute `{name}` is a tensor"),
    };
    Ok(AicpuAttribute { name: CString::new(name)?, kind, items })
}
