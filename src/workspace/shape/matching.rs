//! Finds the dimension values that give known tensor sizes.

use std::collections::BTreeMap;

use omni_core::opp::AttrValue;

use super::infer::{DimensionBinding, SIZE_VARIABLE};
use super::pattern::{DimensionValue, DimensionValues, ShapePattern, ShapeTerm, TensorShape};

/// Adds to `dims` each name that `tensors` determine. It does not check that the result gives all their sizes.
pub(crate) fn solve_dimensions(
    tensors: &[(&ShapePattern, &[i64])],
    attrs: &BTreeMap<String, AttrValue>,
    dims: &mut DimensionValues,
) {
    let patterns = Vec::from_iter(tensors.iter().map(|(pattern, _)| *pattern).enumerate());
    let candidates = DimensionBinding::list_candidates(&patterns);
    while let Some((name, value)) = candidates.iter().find_map(|binding| {
        let is_bound =
            dims.contains_key(binding.name()) || matches!(attrs.get(binding.name()), Some(AttrValue::Int(_)));
        let value = (!is_bound).then(|| evaluate_binding(binding, tensors[binding.input()].1, attrs, dims))??;
        Some((binding.name().to_owned(), value))
    }) {
        dims.insert(name, value);
    }
}

/// `None` if `binding` needs a name that `dims` lacks, or if `sizes` has too few dimensions.
fn evaluate_binding(
    binding: &DimensionBinding,
    sizes: &[i64],
    attrs: &BTreeMap<String, AttrValue>,
    dims: &DimensionValues,
) -> Option<DimensionValue> {
    let evaluate_term = |term: ShapeTerm, dims: &DimensionValues| {
        TensorShape::Fixed(ShapePattern(vec![term])).evaluate_sizes(dims, attrs).ok()
    };
    let count_axes = |terms: &[ShapeTerm]| -> Option<usize> {
        let count_term_axes = |term: &ShapeTerm| match term {
            ShapeTerm::Dim(_) => Some(1),
            _ => Some(evaluate_term(term.clone(), dims)?.len()),
        };
        terms.iter().map(count_term_axes).sum()
    };
    match binding {
        DimensionBinding::Group { preceding_terms, following_terms, .. } => {
            let axes = count_axes(preceding_terms)?..sizes.len().checked_sub(count_axes(following_terms)?)?;
            Some(DimensionValue::Group(sizes.get(axes)?.to_vec()))
        }
        DimensionBinding::Dim { preceding_terms, value, .. } => {
            let mut dims = dims.clone();
            dims.insert(SIZE_VARIABLE.into(), DimensionValue::Scalar(*sizes.get(count_axes(preceding_terms)?)?));
            Some(DimensionValue::Scalar(evaluate_term(ShapeTerm::Dim(value.clone()), &dims)?[0]))
        }
    }
}
