//! One call of an aclnn operator: its arguments, its workspace and its launch.

use std::collections::BTreeMap;
use std::ffi::CString;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use omni_core::aclnn::{ArgumentSource, CallSpec, CallSpecArgument, PassingMode};
use omni_core::opp::{AttrType, AttrValue, CType, DType, OpInfo, ParamType};
use omni_numerics::{decode_values, is_wide_integer};

use super::abi::{self, ArgumentWord};
use super::memory::{DeviceAllocation, DeviceTensor};
use super::runtime::{AclRuntime, LookupScope};
use crate::verify::attributes::{collect_integers, collect_numbers};

/// The tensors and attributes that a call's arguments can refer to.
pub struct CallOperands<'a> {
    pub info: &'a OpInfo,
    /// No tensor for an absent one, and several for a list.
    pub tensors: IndexMap<String, Vec<DeviceTensor<'a>>>,
    pub attrs: &'a BTreeMap<String, AttrValue>,
}

pub struct AclnnCall<'a> {
    runtime: &'a AclRuntime,
    pub name: String,
    /// `<name>GetWorkspaceSize` and `<name>`.
    phases: [abi::FunctionPointer; 2],
    pub argument_types: Vec<CType>,
    argument_words: Vec<ArgumentWord>,
    /// Objects to destroy afterwards, by kind, such as `Tensor`.
    objects: Vec<(&'static str, usize)>,
    strings: Vec<CString>,
}

/// A call that has passed its checks and its tiling, and can be launched once.
pub struct PreparedCall {
    executor: usize,
    pub workspace_size: usize,
}

impl<'a> AclnnCall<'a> {
    pub fn new(
        runtime: &'a AclRuntime,
        spec: &CallSpec,
        operands: &CallOperands,
        lookup_scope: LookupScope,
    ) -> Result<Self> {
        let info = operands.info;
        let (name, arguments) = spec.resolve_call(info)?;
        let phases = [
            runtime.find_operator(&format!("{name}GetWorkspaceSize"), lookup_scope)?,
            runtime.find_operator(&name, lookup_scope)?,
        ];
        let (types, words, objects, strings) = Default::default();
        let mut call = Self { runtime, name, phases, argument_types: types, argument_words: words, objects, strings };
        for CallSpecArgument { source, passing_mode: passing } in arguments {
            let (objects, strings) = (call.objects.len(), call.strings.len());
            let is_pointer = matches!(source, ArgumentSource::Null | ArgumentSource::Tensor(_));
            let word = match source {
                ArgumentSource::Null => 0_usize.into(),
                ArgumentSource::Literal(value) => call.create_value_argument(&value, None, passing)?,
                ArgumentSource::Attr(name) => {
                    let kind = info.attrs.iter().find(|attr| attr.name == name).map(|attr| attr.kind);
                    call.create_value_argument(&operands.attrs[&name], kind, passing)?
                }
                ArgumentSource::Tensor(name) => call.create_tensor_argument(operands, &name, passing)?.into(),
            };
            call.argument_types.push(match (call.objects.get(objects), word) {
                (Some((kind, _)), _) => CType::Named(format!("acl{kind}")),
                _ if is_pointer => CType::Pointer,
                _ if call.strings.len() > strings => CType::Named("char".into()),
                (_, ArgumentWord::Float(_)) => {
                    CType::Named(if passing == Some(PassingMode::Float) { "float" } else { "double" }.into())
                }
                (_, ArgumentWord::Integer(_)) => CType::Integer,
            });
            call.argument_words.push(word);
        }
        Ok(call)
    }

    /// The first phase, on the host: checks, the choice of a kernel, and tiling.
    pub(crate) fn prepare_launch(&self) -> Result<PreparedCall> {
        let (mut workspace_size, mut executor) = (0_usize, 0_usize);
        let words =
            [&self.argument_words[..], &[(&raw mut workspace_size).into(), (&raw mut executor).into()]].concat();
        // SAFETY: the arguments follow the signature that CANN generates, or the one that the manifest gives.
        let status = unsafe { abi::call_function(self.phases[0], &words) }?;
        self.runtime.check_status(&format!("{}GetWorkspaceSize", self.name), status)?;
        Ok(PreparedCall { executor, workspace_size })
    }

    /// The output shapes and dtypes from the package's shape inference, as JSON. Only the emulator provides them.
    pub(crate) fn infer_outputs(&self, prepared_call: &PreparedCall) -> Result<String> {
        let output_json =
            self.runtime.call_string_function("omniEmulatorInferOutputs", &[prepared_call.executor.into()]);
        output_json
            .with_context(|| self.runtime.call_string_getter("aclGetRecentErrMsg").unwrap_or_default())
            .context("shape inference failed")
    }

    /// Frees a call that is not launched. CANN can destroy only a repeatable executor, so on an NPU it leaks.
    pub(crate) fn discard_launch(&self, prepared_call: PreparedCall) -> Result<()> {
        if self.runtime.is_emulator() {
            self.runtime.call_by_name("aclDestroyAclOpExecutor", &[prepared_call.executor.into()])?;
        }
        Ok(())
    }

    /// Runs the second phase with a poisoned workspace, and waits for completion.
    pub fn run(&self, prepared_call: PreparedCall) -> Result<()> {
        let workspace = DeviceAllocation::new(self.runtime, prepared_call.workspace_size)?;
        workspace.fill_with_poison()?;
        self.enqueue_launch(prepared_call, &workspace)?;
        self.runtime.synchronize_stream()
    }

    pub(super) fn enqueue_launch(&self, prepared_call: PreparedCall, workspace: &DeviceAllocation) -> Result<()> {
        let words = [workspace.address, prepared_call.workspace_size, prepared_call.executor, self.runtime.stream]
            .map(ArgumentWord::from);
        // SAFETY: every operator's second phase has this signature.
        self.runtime.check_status(&self.name, unsafe { abi::call_function(self.phases[1], &words) }?)
    }

    fn create_object(&mut self, kind: &'static str, arguments: &[ArgumentWord]) -> Result<usize> {
        let object = self.runtime.call_by_name(&format!("aclCreate{kind}"), arguments)?;
        ensure!(object != 0, "aclCreate{kind} failed");
        self.objects.push((kind, object));
        Ok(object)
    }

    fn create_tensor_argument(
        &mut self,
        operands: &CallOperands,
        name: &str,
        passing: Option<PassingMode>,
    ) -> Result<usize> {
        let declaration = operands.info.iter_tensors().find(|tensor| tensor.name == name);
        let is_list = declaration.is_some_and(|tensor| tensor.param_type == ParamType::Dynamic);
        let host_passing = declaration.and_then(|tensor| tensor.value_depend).map(|_| PassingMode::Array);
        match (&operands.tensors[name][..], passing.or(host_passing)) {
            (tensors, _) if is_list => {
                let items = tensors.iter().map(|tensor| self.create_tensor(tensor)).collect::<Result<Vec<_>>>()?;
                // The list owns its tensors.
                self.objects.retain(|(_, object)| !items.contains(object));
                self.create_object("TensorList", &[items.as_ptr().into(), items.len().into()])
            }
            ([], _) => Ok(0),
            ([tensor, ..], Some(PassingMode::Scalar)) => {
                self.create_scalar(tensor.host_tensor.get_initial_data(), tensor.host_tensor.dtype)
            }
            ([tensor, ..], Some(PassingMode::Array)) if is_wide_integer(tensor.host_tensor.dtype) => {
                let elements = tensor.host_tensor.get_initial_data().as_chunks().0;
                self.create_int_array(&Vec::from_iter(elements.iter().copied().map(i64::from_le_bytes)))
            }
            ([tensor, ..], Some(PassingMode::Array)) => {
                let mut values = vec![0.0; tensor.host_tensor.shape.iter().product::<i64>() as usize];
                decode_values(tensor.host_tensor.dtype, tensor.host_tensor.get_initial_data(), &mut values);
                let kind = match tensor.host_tensor.dtype {
                    DType::Bool => AttrType::ListBool,
                    dtype if dtype.name().contains("int") => AttrType::ListInt,
                    _ => AttrType::ListFloat,
                };
                self.create_array(kind, &values)
            }
            ([tensor, ..], _) => self.create_tensor(tensor),
        }
    }

    fn create_tensor(&mut self, tensor: &DeviceTensor) -> Result<usize> {
        let DeviceTensor { shape, layout, .. } = tensor;
        let (sizes, rank) = (shape.as_ptr().into(), shape.len().into());
        let (storage_sizes, storage_rank) = (layout.storage_shape.as_ptr().into(), layout.storage_shape.len().into());
        let [dtype, format] =
            [tensor.host_tensor.dtype.to_code(), tensor.format.code()].map(|code| i64::from(code).into());
        let (strides, offset) = (layout.strides.as_ptr().into(), layout.offset.into());
        self.create_object(
            "Tensor",
            &[
                sizes,
                rank,
                dtype,
                strides,
                offset,
                format,
                storage_sizes,
                storage_rank,
                tensor.get_data_address().into(),
            ],
        )
    }

    fn create_scalar(&mut self, bytes: &[u8], dtype: DType) -> Result<usize> {
        let mut value = [0_u64];
        let element_bytes = bytes.len().min(dtype.get_bit_count().div_ceil(8));
        bytemuck::bytes_of_mut(&mut value)[..element_bytes].copy_from_slice(&bytes[..element_bytes]);
        self.create_object("Scalar", &[value.as_ptr().into(), i64::from(dtype.to_code()).into()])
    }

    fn create_int_array(&mut self, values: &[i64]) -> Result<usize> {
        self.create_object("IntArray", &[values.as_ptr().into(), values.len().into()])
    }

    fn create_array(&mut self, kind: AttrType, values: &[f64]) -> Result<usize> {
        fn create_converted_array<T>(
            call: &mut AclnnCall,
            kind: &'static str,
            values: &[f64],
            convert_value: fn(f64) -> T,
        ) -> Result<usize> {
            let values: Vec<T> = values.iter().copied().map(convert_value).collect();
            call.create_object(kind, &[values.as_ptr().into(), values.len().into()])
        }
        match kind {
            AttrType::ListInt => create_converted_array(self, "IntArray", values, |value| value as i64),
            AttrType::ListFloat => create_converted_array(self, "FloatArray", values, |value| value as f32),
            AttrType::ListBool => create_converted_array(self, "BoolArray", values, |value| value != 0.0),
            _ => bail!("aclnn cannot take a list of lists"),
        }
    }

    fn create_value_argument(
        &mut self,
        value: &AttrValue,
        kind: Option<AttrType>,
        passing: Option<PassingMode>,
    ) -> Result<ArgumentWord> {
        Ok(match (value, passing) {
            (AttrValue::Bool(value), Some(PassingMode::Scalar)) => {
                self.create_scalar(&[u8::from(*value)], DType::Bool)?.into()
            }
            (AttrValue::Int(value), Some(PassingMode::Scalar)) => {
                self.create_scalar(&value.to_le_bytes(), DType::Int64)?.into()
            }
            (AttrValue::Float(value), Some(PassingMode::Scalar)) => {
                self.create_scalar(&value.to_le_bytes(), DType::Double)?.into()
            }
            (AttrValue::Int(value), Some(PassingMode::Float)) => (*value as f32).into(),
            (AttrValue::Float(value), Some(PassingMode::Float)) => (*value as f32).into(),
            (AttrValue::Bool(value), _) => i64::from(*value).into(),
            (AttrValue::Int(value), _) => (*value).into(),
            (AttrValue::Float(value), _) => (*value).into(),
            (AttrValue::Str(text), _) => {
                let text = CString::new(text.as_str())?;
                let word = text.as_ptr().into();
                self.strings.push(text);
                word
            }
            (AttrValue::List(_), _) => {
                let mut kinds = [AttrType::ListInt, AttrType::ListFloat, AttrType::ListBool].into_iter();
                let kind = kind.or_else(|| kinds.find(|kind| value.coerce_to(*kind).is_some()));
                match kind.unwrap_or(AttrType::ListListInt) {
                    AttrType::ListInt => self.create_int_array(&collect_integers(value))?.into(),
                    kind => self.create_array(kind, &collect_numbers(value))?.into(),
                }
            }
        })
    }
}

impl Drop for AclnnCall<'_> {
    fn drop(&mut self) {
        for (kind, object) in &self.objects {
            self.runtime.call_by_name(&format!("aclDestroy{kind}"), &[(*object).into()]).ok();
        }
    }
}
