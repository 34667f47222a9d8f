//! Turns the calls that the emulator recorded into verification cases, in `recorded/<operator>/` of the workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use omni_core::opp::{DType, OpInfo, ParamType, TensorInfo};
use omni_core::target::Soc;
use omni_core::{files, format_count};
use omni_emulator::server::{RecordedCall, RecordedTensor};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::workspace::verify_spec::{CaseSpec, InputFill, InputNumber, TensorListSpec};
use crate::workspace::{ResolvedOperator, Workspace};

const REFERENCE_SOURCE: &str = include_str!("recorded_reference.py");
const CASES_HEADER: &str = "# Written by `omni-pack test --record`, which replaces this directory.\n";
/// Limits for one operator. The data is committed, and ships with each package's cases.
const MAX_CASE_COUNT: usize = 32;
const MAX_TOTAL_BYTES: usize = 48 << 20;
/// The longest integer input that a case lists as `values`.
const MAX_LISTED_VALUE_COUNT: usize = 4096;

#[derive(Serialize)]
pub(crate) struct RecordingSummary {
    pub operator: String,
    pub case_count: usize,
    /// Why other calls were not saved, and what the user must still do.
    pub warnings: Vec<String>,
}

struct CallFile {
    call: RecordedCall,
    data_path: PathBuf,
    size_bytes: usize,
}

/// Saves the calls in `recording_directory`, and returns a summary for each operator that was called.
pub(crate) fn save_recorded_cases(
    workspace: &Workspace,
    soc: &Soc,
    recording_directory: &Path,
) -> Result<Vec<RecordingSummary>> {
    let mut calls_by_type: BTreeMap<String, Vec<CallFile>> = BTreeMap::new();
    for entry in fs_err::read_dir(recording_directory)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let (call, data_path) = (files::read_json::<RecordedCall>(&path)?, path.with_extension("bin"));
            let size_bytes = data_path.metadata().map_or(0, |metadata| metadata.len() as usize);
            calls_by_type.entry(call.op_type.clone()).or_default().push(CallFile { call, data_path, size_bytes });
        }
    }
    let save_operator = |operator: &ResolvedOperator| {
        let (info, calls) = (&operator.variants.get(&soc.name)?.info, calls_by_type.remove(&operator.op_type)?);
        let summary = save_operator_cases(workspace, operator, info, calls);
        Some(summary.with_context(|| format!("Failed to save the calls of `{}`", operator.name)))
    };
    workspace.operators.iter().filter_map(save_operator).collect()
}

fn save_operator_cases(
    workspace: &Workspace,
    operator: &ResolvedOperator,
    info: &OpInfo,
    calls: Vec<CallFile>,
) -> Result<RecordingSummary> {
    let relative_directory = format!("recorded/{}", operator.name);
    let directory = workspace.directory.join(&relative_directory);
    let is_recorded_file =
        |path: &String| path.rsplit_once('/').is_some_and(|(parent, _)| parent.ends_with(&relative_directory));
    let has_own_reference = operator.verify.reference.as_ref().is_some_and(|path| !is_recorded_file(path));

    let staging_directory = tempfile::tempdir_in(&workspace.directory)?;
    let (mut case_lines, mut skip_counts, mut total_bytes) = (Vec::new(), BTreeMap::<String, usize>::new(), 0);
    for file in order_calls(calls) {
        let name = format!("recorded-{}", &file.data_path.file_name().unwrap_or_default().to_string_lossy()[..8]);
        let is_within_limits = case_lines.len() < MAX_CASE_COUNT && total_bytes + file.size_bytes <= MAX_TOTAL_BYTES;
        let case = create_case(info, &file, has_own_reference).and_then(|case| {
            ensure!(is_within_limits, "an operator keeps {MAX_CASE_COUNT} cases and {} MiB", MAX_TOTAL_BYTES >> 20);
            Ok(case)
        });
        match case {
            Ok(case) => case_lines.push(format!("  {},\n", case.format_inline_table(Some(&name))?)),
            Err(reason) => {
                *skip_counts.entry(reason.to_string()).or_default() += 1;
                continue;
            }
        }
        if !has_own_reference {
            total_bytes += file.size_bytes;
            let path = staging_directory.path().join(&name);
            files::write(&path.with_extension("json"), format!("{}\n", describe_data(info, &file.call)))?;
            fs_err::copy(&file.data_path, path.with_extension("bin"))?;
        }
    }
    let format_skip = |(reason, count)| format!("{} not saved: {reason}", format_count(count, "call"));
    let mut warnings: Vec<String> = skip_counts.into_iter().map(format_skip).collect();
    if !case_lines.is_empty() {
        let cases_text = format!("{CASES_HEADER}cases = [\n{}]\n", case_lines.concat());
        files::write(&staging_directory.path().join("cases.toml"), cases_text)?;
        let mut manifest_lines = Vec::new();
        if !has_own_reference {
            files::write(&staging_directory.path().join("reference.py"), REFERENCE_SOURCE)?;
        }
        if operator.verify.reference.is_none() {
            manifest_lines.push(format!("reference = \"${{workspace}}/{relative_directory}/reference.py\"\n"));
        }
        if !operator.verify.case_files.iter().any(is_recorded_file) {
            manifest_lines.push(format!("case_files = [\"${{workspace}}/{relative_directory}/cases.toml\"]\n"));
        }
        replace_directory(staging_directory.path(), &directory)?;
        let manifest_path = workspace.directory.join(format!("manifests/{}.toml", operator.name));
        warnings.extend(add_verify_keys(&manifest_path, &manifest_lines.concat())?);
    }
    Ok(RecordingSummary { operator: operator.name.clone(), case_count: case_lines.len(), warnings })
}

/// Puts the smallest call of each combination of dtypes and tiling key first, then the second smallest, and so on.
fn order_calls(mut calls: Vec<CallFile>) -> Vec<CallFile> {
    calls.sort_by(|left, right| (left.size_bytes, &left.data_path).cmp(&(right.size_bytes, &right.data_path)));
    let mut counts = BTreeMap::new();
    let rank_call = |file: CallFile| {
        let count: &mut usize = counts.entry((file.call.column, file.call.tiling_key)).or_default();
        *count += 1;
        (*count, file)
    };
    let mut ranked_calls: Vec<_> = calls.into_iter().map(rank_call).collect();
    ranked_calls.sort_by_key(|(rank, _)| *rank);
    ranked_calls.into_iter().map(|(_, file)| file).collect()
}

/// Fails with the reason why the call cannot be a case.
fn create_case(info: &OpInfo, file: &CallFile, has_own_reference: bool) -> Result<CaseSpec> {
    let call = &file.call;
    call.skip_reason.clone().map_or(Ok(()), |reason| Err(anyhow::Error::msg(reason)))?;
    let attrs = info.attrs.iter().map(|attr| attr.name.clone()).zip(call.attrs.iter().cloned()).collect();
    let mut case = CaseSpec { attrs, ..CaseSpec::default() };
    for (parameter, tensors) in info.iter_tensors().zip(call.inputs.iter().chain(&call.outputs)) {
        let name = &parameter.name;
        if parameter.dtypes.iter().collect::<BTreeSet<_>>().len() > 1 {
            case.tensor_dtypes.insert(name.clone(), parameter.dtypes[call.column]);
        }
        if parameter.param_type == ParamType::Dynamic {
            case.lists.insert(name.clone(), TensorListSpec::Length(tensors.len()));
        } else if tensors.is_empty() && !case.omitted_tensors.contains(name) {
            case.omitted_tensors.push(name.clone());
        }
        if let Some(first) = tensors.first() {
            ensure!(
                tensors.iter().all(|tensor| tensor.shape == first.shape),
                "the tensors of `{name}` differ in shape"
            );
            let is_readable = is_integer(first.dtype)
                || matches!(first.dtype, DType::Float16 | DType::Bfloat16 | DType::Float32 | DType::Double);
            ensure!(is_readable, "`{name}` has the dtype {}", first.dtype);
            case.shapes.insert(name.clone(), first.shape.clone());
        }
    }
    for (input, tensors) in info.inputs.iter().zip(&call.inputs) {
        match &tensors[..] {
            [] => {}
            _ if !has_own_reference => drop(case.inputs.insert(input.name.clone(), InputFill::Reference)),
            [tensor] if is_integer(tensor.dtype) && !tensor.values.is_empty() => {
                let values = read_integers(tensor, &fs_err::read(&file.data_path)?);
                let name = &input.name;
                ensure!(values.len() <= MAX_LISTED_VALUE_COUNT, "`{name}` has over {MAX_LISTED_VALUE_COUNT} integers");
                case.inputs.insert(name.clone(), InputFill::Values(values));
            }
            _ => {}
        }
    }
    Ok(case)
}

fn is_integer(dtype: DType) -> bool {
    dtype == DType::Bool || dtype.name().contains("int")
}

fn read_integers(tensor: &RecordedTensor, data: &[u8]) -> Vec<InputNumber> {
    let read_integer = |element: &[u8]| {
        let is_negative = tensor.dtype.name().starts_with("int") && element.last().is_some_and(|byte| *byte >= 0x80);
        let mut bytes = [if is_negative { 0xff } else { 0 }; 8];
        bytes[..element.len()].copy_from_slice(element);
        InputNumber::Integer(i64::from_le_bytes(bytes))
    };
    data[tensor.values.clone()].chunks(tensor.dtype.get_bit_count() / 8).map(read_integer).collect()
}

/// The index of a case's `.bin` file, for `recorded_reference.py`.
fn describe_data(info: &OpInfo, call: &RecordedCall) -> Value {
    let name_tensors = |parameters: &[TensorInfo], tensors: &[Vec<RecordedTensor>]| -> Map<String, Value> {
        parameters.iter().zip(tensors).map(|(parameter, tensors)| (parameter.name.clone(), json!(tensors))).collect()
    };
    let lists = info.iter_tensors().filter(|tensor| tensor.param_type == ParamType::Dynamic);
    json!({
        "format": 1,
        "inputs": name_tensors(&info.inputs, &call.inputs),
        "outputs": name_tensors(&info.outputs, &call.outputs),
        "lists": Vec::from_iter(lists.map(|tensor| &tensor.name)),
    })
}

/// Moves the files of `source` to `directory`, and removes the data of earlier cases there.
fn replace_directory(source: &Path, directory: &Path) -> Result<()> {
    fs_err::create_dir_all(directory)?;
    for entry in fs_err::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("recorded-") {
            fs_err::remove_file(entry.path())?;
        }
    }
    for entry in fs_err::read_dir(source)? {
        let entry = entry?;
        fs_err::rename(entry.path(), directory.join(entry.file_name()))?;
    }
    Ok(())
}

/// Adds `lines` to the manifest's `[verify]`. Returns an instruction for the user if that would not be valid TOML.
fn add_verify_keys(manifest_path: &Path, lines: &str) -> Result<Option<String>> {
    if lines.is_empty() {
        return Ok(None);
    }
    let mut text = files::read_text(manifest_path)?;
    let header = regex_lite::Regex::new(r"(?m)^[ \t]*\[\s*verify\s*\].*\n")?;
    match header.find(&text).map(|header| header.end()) {
        Some(offset) => text.insert_str(offset, lines),
        None => text += &format!("\n[verify]\n{lines}"),
    }
    if text.parse::<toml::Table>().is_err() {
        return Ok(Some(format!("add to `[verify]` of `{}`:\n{}", manifest_path.display(), lines.trim_end())));
    }
    fs_err::write(manifest_path, text)?;
    Ok(None)
}
