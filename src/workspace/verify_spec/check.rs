//! Validates a `[verify]` table.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use omni_core::aclnn::{CallSpecArgument, is_in_place};
use omni_core::error::format_suggestion;
use omni_core::opp::{DType, OpInfo, ParamType, TensorInfo};

use super::number::InputNumber;
use super::table::{BenchSpec, CaseSpec, ComparisonSpec, InputFill, VerifySpec, list_tensor_names};
use crate::workspace::operator::SocVariant;
use crate::workspace::shape::TensorShape;

/// Diagnostics as pairs of key path and message.
#[derive(Default)]
struct VerifyDiagnostics(Vec<(String, String)>);

impl VerifyDiagnostics {
    fn require_condition(&mut self, condition: bool, key_path: &str, message: &str) {
        if !condition {
            self.0.push((key_path.into(), message.into()));
        }
    }

    fn record_result<T>(&mut self, key_path: &str, result: Result<T>) -> Option<T> {
        let diagnostic = result.as_ref().err().map(|error| (key_path.to_owned(), format!("{error:#}")));
        self.0.extend(diagnostic.filter(|diagnostic| !self.0.contains(diagnostic)));
        result.ok()
    }

    /// Requires every key of `table`, at `key_path`, to be in `valid_names`.
    fn check_keys<V>(&mut self, key_path: &str, table: &BTreeMap<String, V>, item_kind: &str, valid_names: &[&str]) {
        for key in table.keys() {
            self.check_name(&format!("{key_path}.{key}"), key, item_kind, valid_names);
        }
    }

    fn check_name(&mut self, key_path: &str, name: &str, item_kind: &str, valid_names: &[&str]) {
        if !valid_names.contains(&name) {
            self.0.push((
                key_path.into(),
                format!(
                    "`{name}` is not a valid {item_kind}; {}",
                    format_suggestion(name, valid_names.iter().copied())
                ),
            ));
        }
    }

    fn check_fills(&mut self, key_path: &str, fills: &BTreeMap<String, InputFill>, info: &OpInfo) {
        self.check_keys(key_path, fills, "input", &list_tensor_names(&info.inputs));
        for (name, fill) in fills {
            let key_path = format!("{key_path}.{name}");
            match fill {
                InputFill::Range(range) => {
                    let [low, high] = range.map(InputNumber::to_f64);
                    self.require_condition(
                        low <= high && (high - low).is_finite(),
                        &key_path,
                        "`range` must be `[low, high]` with finite `low <= high`",
                    );
                }
                InputFill::Values(values) => {
                    self.require_condition(!values.is_empty(), &key_path, "`values` must not be empty")
                }
                InputFill::Reference | InputFill::RowEnds(_) => {}
            }
        }
    }

    fn check_cases(&mut self, list_key: &str, cases: &[CaseSpec], variant: &SocVariant) {
        let mut labels = HashSet::new();
        for (index, case) in cases.iter().enumerate() {
            let (key_path, label) = (format!("{list_key}.{index}"), case.get_label(index));
            let is_valid_label = !label.is_empty()
                && label.chars().all(|character| character.is_alphanumeric() || "_-.".contains(character));
            self.require_condition(
                is_valid_label,
                &format!("{key_path}.name"),
                "`name` must contain only letters, digits, `_`, `-` and `.`",
            );
            self.require_condition(
                labels.insert(label),
                &format!("{key_path}.name"),
                "another case has the same `name`",
            );
            self.check_case(&key_path, case, variant);
        }
    }

    fn check_bench(&mut self, bench: &BenchSpec, variant: &SocVariant) {
        let (tensors, signature) =
            (list_tensor_names(variant.info.iter_tensors()), bench.extend_signature(&variant.info));
        self.check_cases("bench.cases", &bench.cases, variant);
        for (name, template_name) in &bench.temporaries {
            let key_path = format!("bench.temporaries.{name}");
            self.require_condition(
                !tensors.contains(&name.as_str()),
                &key_path,
                "a tensor of the operator has this name",
            );
            self.check_name(&key_path, template_name, "tensor", &tensors);
        }
        let attrs: Vec<&str> = signature.attrs.iter().map(|attr| attr.name.as_str()).collect();
        for (index, call) in bench.baseline.iter().enumerate() {
            self.check_keys(&format!("bench.baseline.{index}.when"), &call.condition, "attribute", &attrs);
            for (argument_index, text) in call.args.iter().enumerate() {
                self.record_result(
                    &format!("bench.baseline.{index}.args.{argument_index}"),
                    CallSpecArgument::parse(text, &signature),
                );
            }
        }
    }

    fn check_case(&mut self, key_path: &str, case: &CaseSpec, variant: &SocVariant) {
        let (info, get_key_path) = (&variant.info, |key: &str| format!("{key_path}.{key}"));
        let list_names_by_type =
            |kind| list_tensor_names(info.iter_tensors().filter(|tensor| tensor.param_type == kind));
        let previous_count = self.0.len();
        let patterns = variant.shapes.values().flat_map(TensorShape::list_patterns);
        let dims: BTreeSet<&str> = patterns.flat_map(|pattern| pattern.list_names()).collect();
        self.check_keys(&get_key_path("dims"), &case.dims, "dimension of a shape", &Vec::from_iter(dims));
        let attrs: Vec<&str> = info.attrs.iter().map(|attr| attr.name.as_str()).collect();
        self.check_keys(&get_key_path("attrs"), &case.attrs, "attribute", &attrs);
        self.check_keys(&get_key_path("lists"), &case.lists, "tensor list", &list_names_by_type(ParamType::Dynamic));
        self.check_keys(&get_key_path("shapes"), &case.shapes, "tensor", &list_tensor_names(info.iter_tensors()));
        let tensor_names = list_tensor_names(info.iter_tensors());
        self.check_keys(&get_key_path("tensor_dtypes"), &case.tensor_dtypes, "tensor", &tensor_names);
        for (index, name) in case.omitted_tensors.iter().enumerate() {
            self.check_name(
                &get_key_path(&format!("absent.{index}")),
                name,
                "optional tensor",
                &list_names_by_type(ParamType::Optional),
            );
        }
        for (index, name) in case.strided_tensors.iter().enumerate() {
            self.check_name(
                &get_key_path(&format!("strided.{index}")),
                name,
                "tensor",
                &list_tensor_names(info.iter_tensors()),
            );
        }
        self.check_fills(&get_key_path("inputs"), &case.inputs, info);
        if self.0.len() > previous_count {
            // A misspelled name would be reported again as a missing one.
            return;
        }
        for attrs in self.record_result(&get_key_path("attrs"), case.list_attr_sets(info)).unwrap_or_default() {
            for precondition in &variant.preconditions {
                let message = format!("the case does not meet the precondition `{precondition}`");
                self.require_condition(!precondition.is_violated(&case.dims, &attrs), &get_key_path("dims"), &message);
            }
            for tensor in info.iter_tensors() {
                self.record_result(&get_key_path("dims"), case.evaluate_sizes(tensor, &variant.shapes, &attrs));
            }
        }
    }
}

impl VerifySpec {
    /// Returns a diagnostic for each case whose `dtypes` match no SoC's signature.
    pub(in crate::workspace) fn find_unreachable_cases<'a>(
        &self,
        variants: impl Iterator<Item = &'a SocVariant>,
    ) -> Vec<(String, String)> {
        let first_tensors = variants.filter_map(|variant| variant.info.iter_tensors().next());
        let dtypes: BTreeSet<DType> = first_tensors.flat_map(|tensor| tensor.dtypes.clone()).collect();
        let dtype_names = Vec::from_iter(dtypes.iter().map(|dtype| dtype.name())).join(", ");
        let mut diagnostics = VerifyDiagnostics::default();
        for (list_key, cases) in [("cases", &self.cases), ("bench.cases", &self.bench.cases)] {
            for (index, case) in cases.iter().enumerate() {
                let is_reachable = case.dtypes.is_empty()
                    || dtypes.is_empty()
                    || case.dtypes.iter().any(|dtype| dtypes.contains(dtype));
                let message = format!("the case would never run: the operator's first tensor takes only {dtype_names}");
                diagnostics.require_condition(is_reachable, &format!("{list_key}.{index}.dtypes"), &message);
            }
        }
        diagnostics.0
    }

    /// Returns diagnostics with key paths relative to `verify`, such as `cases.2.dims`.
    pub(in crate::workspace) fn validate(&self, variant: &SocVariant) -> Vec<(String, String)> {
        let (info, mut diagnostics) = (&variant.info, VerifyDiagnostics::default());
        match &self.reference {
            Some(file) => {
                let has_valid_extension = file.ends_with(".cpp") || file.ends_with(".py");
                diagnostics.require_condition(
                    has_valid_extension,
                    "reference",
                    "`reference` must be a `.cpp` or a `.py` file",
                );
            }
            None => {
                let mut fills = self.inputs.values().chain(self.cases.iter().flat_map(|case| case.inputs.values()));
                diagnostics.require_condition(
                    fills.all(|fill| *fill != InputFill::Reference),
                    "inputs",
                    "an input is set to \"reference\", but there is no `reference`",
                );
                diagnostics.require_condition(self.bench.cases.is_empty(), "bench.cases", "cases need a `reference`");
            }
        }
        diagnostics.require_condition(self.devices != Some(0), "devices", "`devices` must be at least 1");
        diagnostics.0.extend(self.validate_ranks(info));
        diagnostics.require_condition(self.timeout != Some(0), "timeout", "`timeout` must be at least 1 second");
        diagnostics.require_condition(
            self.waiver.as_ref().is_none_or(|reason| !reason.trim().is_empty()),
            "waiver",
            "`waiver` must state a reason",
        );
        diagnostics.check_fills("inputs", &self.inputs, info);
        let can_change = |input: &&TensorInfo| input.value_depend.is_none() && !is_in_place(info, input);
        let changeable_names = list_tensor_names(info.inputs.iter().filter(can_change));
        for (index, name) in self.changed_inputs.iter().enumerate() {
            let item_kind = "input in device memory that is not also an output";
            diagnostics.check_name(&format!("changed_inputs.{index}"), name, item_kind, &changeable_names);
        }
        diagnostics.check_keys("outputs", &self.outputs, "output", &list_tensor_names(self.iter_outputs(info)));
        for (name, comparison) in &self.outputs {
            let is_valid = match comparison {
                ComparisonSpec::Relative(tolerance) => *tolerance > 0.0 && *tolerance <= 0.25,
                ComparisonSpec::ToleranceOf(dtype) => dtype.name().contains("float") || *dtype == DType::Double,
                _ => true,
            };
            let message = "`tolerance_of` must be a float dtype, and `relative` must be in (0, 0.25]";
            diagnostics.require_condition(is_valid, &format!("outputs.{name}"), message);
        }
        let has_compared_output =
            self.iter_outputs(info).any(|output| self.outputs.get(&output.name) != Some(&ComparisonSpec::None));
        diagnostics.require_condition(
            has_compared_output || self.outputs.is_empty(),
            "outputs",
            "compare at least one output",
        );
        for (index, text) in self.aclnn.iter().flat_map(|call| call.args.iter().flatten()).enumerate() {
            diagnostics.record_result(&format!("aclnn.args.{index}"), CallSpecArgument::parse(text, info));
        }
        diagnostics.check_cases("cases", &self.cases, variant);
        diagnostics.check_bench(&self.bench, variant);
        diagnostics.0
    }
}
