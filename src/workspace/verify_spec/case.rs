//! Evaluates a case's attribute values and tensor sizes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use omni_core::opp::{AttrType, AttrValue, OpInfo, TensorInfo};

use super::table::{CaseSpec, TensorListSpec};
use crate::workspace::shape::{DimensionValues, TensorShape};

/// Limits on one case, far above what a test needs.
const MAX_ELEMENTS: i64 = 1 << 30;
const MAX_LIST_LENGTH: usize = 4096;
const MAX_UNSET_BOOLS: usize = 8;

impl CaseSpec {
    pub(crate) fn get_label(&self, index: usize) -> String {
        self.name.clone().unwrap_or_else(|| (index + 1).to_string())
    }

    /// The case as an entry of `verify.cases` with `name`, without its empty keys.
    pub(crate) fn format_inline_table(&self, name: Option<&str>) -> Result<String> {
        let mut table = toml::Table::try_from(Self { name: name.map(str::to_owned), ..self.clone() })?;
        table.retain(|_, value| {
            !value.as_table().is_some_and(toml::Table::is_empty) && !value.as_array().is_some_and(Vec::is_empty)
        });
        Ok(toml::Value::Table(table).to_string())
    }

    /// Lists the bool attributes that the case does not set. The case runs with both values of each.
    pub(crate) fn list_unset_bools<'a>(&self, info: &'a OpInfo) -> Vec<&'a str> {
        let unset_bools =
            info.attrs.iter().filter(|attr| attr.kind == AttrType::Bool && !self.attrs.contains_key(&attr.name));
        unset_bools.map(|attr| attr.name.as_str()).collect()
    }

    /// Returns the values of all attributes, once for each combination of the unset bool attributes.
    pub(crate) fn list_attr_sets(&self, info: &OpInfo) -> Result<Vec<BTreeMap<String, AttrValue>>> {
        let unset_bools = self.list_unset_bools(info);
        ensure!(
            unset_bools.len() <= MAX_UNSET_BOOLS,
            "`attrs` may leave at most {MAX_UNSET_BOOLS} bool attributes unset"
        );
        let mut fixed_values = BTreeMap::new();
        for attr in info.attrs.iter().filter(|attr| !unset_bools.contains(&attr.name.as_str())) {
            let name = &attr.name;
            let value = self.attrs.get(name).or(attr.default.as_ref());
            let value = value.with_context(|| format!("the attribute `{name}` has no default, so give it a value"))?;
            let kind = attr.kind.name();
            fixed_values.insert(
                name.clone(),
                value.coerce_to(attr.kind).with_context(|| format!("`{name}` has the type {kind:?}"))?,
            );
        }
        let build_attr_set = |bit_mask: usize| {
            let bools = unset_bools
                .iter()
                .enumerate()
                .map(|(bit, name)| (name.to_string(), AttrValue::Bool(bit_mask >> bit & 1 == 1)));
            fixed_values.clone().into_iter().chain(bools).collect()
        };
        Ok((0..1 << unset_bools.len()).map(build_attr_set).collect())
    }

    /// The sizes of each tensor that is passed for `tensor`: none if it is absent, and several for a list.
    pub fn evaluate_sizes(
        &self,
        tensor: &TensorInfo,
        shapes: &BTreeMap<String, TensorShape>,
        attrs: &BTreeMap<String, AttrValue>,
    ) -> Result<Vec<Vec<i64>>> {
        self.evaluate_sizes_up_to(MAX_ELEMENTS, tensor, shapes, attrs)
    }

    /// Like [`Self::evaluate_sizes`], with another limit on the elements of `tensor`.
    pub(crate) fn evaluate_sizes_up_to(
        &self,
        max_element_count: i64,
        tensor: &TensorInfo,
        shapes: &BTreeMap<String, TensorShape>,
        attrs: &BTreeMap<String, AttrValue>,
    ) -> Result<Vec<Vec<i64>>> {
        let name = &tensor.name;
        let per_tensor_dims = match self.lists.get(name) {
            _ if self.omitted_tensors.contains(name) => Vec::new(),
            Some(TensorListSpec::Length(length)) => vec![DimensionValues::new(); (*length).min(MAX_LIST_LENGTH + 1)],
            Some(TensorListSpec::PerTensor(dims)) => dims.clone(),
            None => vec![DimensionValues::new()],
        };
        ensure!(
            per_tensor_dims.len() <= MAX_LIST_LENGTH,
            "the list `{name}` may hold {MAX_LIST_LENGTH} tensors at most"
        );
        let mut element_count = 0_i64;
        let evaluate_tensor = |tensor_dims: DimensionValues| {
            let sizes = match (self.shapes.get(name), shapes.get(name)) {
                (Some(sizes), _) => sizes.clone(),
                (None, Some(shape)) => {
                    shape.evaluate_sizes(&self.dims.clone().into_iter().chain(tensor_dims).collect(), attrs)?
                }
                (None, None) => bail!("`{name}` has no `shape`; give it one, or list its sizes in the case's `shapes`"),
            };
            ensure!(sizes.iter().all(|size| *size >= 0), "`{name}` has a negative size");
            element_count = element_count
                .saturating_add(sizes.iter().fold(1, |count: i64, size| count.saturating_mul(*size.max(&1))));
            ensure!(element_count <= max_element_count, "`{name}` may hold {max_element_count} elements at most");
            Ok(sizes)
        };
        per_tensor_dims.into_iter().map(evaluate_tensor).collect()
    }
}
