//! Derives output shapes from input shapes, as language-independent steps for code generators.

use std::collections::{BTreeMap, BTreeSet};

use omni_core::opp::{AttrInfo, AttrType, AttrValue, OpInfo, ParamType};

use super::pattern::{DimensionExpression, ShapePattern, ShapeTerm, TensorShape, parse_selector_value};

/// In the value of a [`DimensionBinding::DimensionValue`], the size that is read. No pattern can use this name.
pub(crate) const SIZE_VARIABLE: &str = "_size";

/// The steps that compute the output shapes for one combination of selector attribute values.
#[derive(Debug, Clone, PartialEq)]
pub struct ShapeInference {
    pub attribute_values: BTreeMap<String, AttrValue>,
    /// In order. Each `int` attribute is known from the start, and only what the outputs need is bound.
    pub bindings: Vec<DimensionBinding>,
    pub outputs: Vec<ShapePattern>,
}

/// Binds a name from the shape of an input, or from the first tensor of a tensor list.
#[derive(Debug, Clone, PartialEq)]
pub enum DimensionBinding {
    /// The dimensions between `preceding_terms` and `following_terms`.
    Group { name: String, input: usize, preceding_terms: Vec<ShapeTerm>, following_terms: Vec<ShapeTerm> },
    /// `value`, in which [`SIZE_VARIABLE`] is the dimension after `preceding_terms`.
    Dim { name: String, input: usize, preceding_terms: Vec<ShapeTerm>, value: DimensionExpression },
}

#[derive(Debug, thiserror::Error)]
#[error("no required input or `int` attribute gives the size of `{name}`")]
pub struct UnsolvedDimension {
    pub output: usize,
    pub name: String,
}

impl ShapeInference {
    /// Returns one inference for each combination of selector values. Every output must have a shape.
    pub(crate) fn solve_all(
        info: &OpInfo,
        shapes: &BTreeMap<String, TensorShape>,
    ) -> Result<Vec<Self>, UnsolvedDimension> {
        let solve_combination = |attribute_values: BTreeMap<String, AttrValue>| {
            let find_pattern = |name: &str| shapes.get(name)?.select_pattern(&attribute_values).ok();
            let outputs: Vec<ShapePattern> =
                info.outputs.iter().map(|output| find_pattern(&output.name).cloned()).collect::<Option<_>>()?;
            let inputs = info.inputs.iter().enumerate().filter(|(_, input)| input.param_type != ParamType::Optional);
            let inputs: Vec<_> =
                inputs.filter_map(|(index, input)| Some((index, find_pattern(&input.name)?))).collect();
            Some(bind_dimensions(info, &inputs, &outputs).map(|bindings| Self {
                attribute_values: attribute_values.clone(),
                bindings,
                outputs,
            }))
        };
        list_selector_combinations(info, shapes).into_iter().filter_map(solve_combination).collect()
    }

    /// For each combination of selector values in which the inputs give all of `names`, the steps that bind them.
    /// aclnn has no function that reads the shapes of a list or of a host array, so those inputs are not used.
    pub(crate) fn solve_names(info: &OpInfo, shapes: &BTreeMap<String, TensorShape>, names: &[&str]) -> Vec<Self> {
        let terms = names.iter().map(|name| ShapeTerm::Dim(DimensionExpression::Name((*name).into())));
        let targets = [ShapePattern(terms.collect())];
        let solve_combination = |attribute_values: BTreeMap<String, AttrValue>| {
            let solve_with_inputs = |param_types: &[ParamType]| {
                let inputs = info.inputs.iter().enumerate();
                let inputs =
                    inputs.filter(|(_, input)| param_types.contains(&input.param_type) && input.value_depend.is_none());
                let inputs = inputs.filter_map(|(index, input)| {
                    Some((index, shapes.get(&input.name)?.select_pattern(&attribute_values).ok()?))
                });
                bind_dimensions(info, &Vec::from_iter(inputs), &targets).ok()
            };
            let bindings = solve_with_inputs(&[ParamType::Required])
                .or_else(|| solve_with_inputs(&[ParamType::Required, ParamType::Optional]))?;
            Some(Self { attribute_values, bindings, outputs: Vec::new() })
        };
        list_selector_combinations(info, shapes).into_iter().filter_map(solve_combination).collect()
    }
}

impl DimensionBinding {
    /// Lists all possible bindings for `inputs`. Direct dimension reads come before those that need arithmetic.
    pub(crate) fn list_candidates(inputs: &[(usize, &ShapePattern)]) -> Vec<Self> {
        let mut bindings: Vec<Self> =
            inputs.iter().flat_map(|(input, pattern)| list_pattern_bindings(*input, pattern)).collect();
        bindings.sort_by_key(|binding| matches!(binding, Self::Dim { value: DimensionExpression::Binary(..), .. }));
        bindings
    }

    pub fn name(&self) -> &str {
        let (Self::Group { name, .. } | Self::Dim { name, .. }) = self;
        name
    }

    pub fn input(&self) -> usize {
        let (Self::Group { input, .. } | Self::Dim { input, .. }) = self;
        *input
    }

    /// The names that must be bound before this one.
    fn list_dependencies(&self) -> Vec<&str> {
        match self {
            Self::Group { preceding_terms, following_terms, .. } => {
                iter_group_names(preceding_terms).chain(iter_group_names(following_terms)).collect()
            }
            Self::Dim { preceding_terms, value, .. } => iter_group_names(preceding_terms)
                .chain(value.list_names())
                .filter(|name| *name != SIZE_VARIABLE)
                .collect(),
        }
    }
}

fn iter_group_names(terms: &[ShapeTerm]) -> impl Iterator<Item = &str> {
    terms.iter().filter(|term| !matches!(term, ShapeTerm::Dim(_))).flat_map(ShapeTerm::list_names)
}

/// Lists each attribute that selects a shape, with the values that the shape tables list for it.
fn list_shape_selectors<'a>(
    info: &'a OpInfo,
    shapes: &BTreeMap<String, TensorShape>,
) -> Vec<(&'a String, Vec<AttrValue>)> {
    let list_values = |attr: &AttrInfo| -> Vec<AttrValue> {
        let tables = shapes.values().filter_map(|shape| match shape {
            TensorShape::ByAttribute { selector_name, patterns } if *selector_name == attr.name => {
                Some(patterns.keys())
            }
            _ => None,
        });
        let keys: BTreeSet<&String> = tables.flatten().collect();
        keys.into_iter().filter_map(|key| parse_selector_value(attr.kind, key)).collect()
    };
    info.attrs.iter().map(|attr| (&attr.name, list_values(attr))).filter(|(_, values)| !values.is_empty()).collect()
}

/// Returns the length of [`list_selector_combinations`] without enumerating the combinations.
pub(crate) fn count_selector_combinations(info: &OpInfo, shapes: &BTreeMap<String, TensorShape>) -> usize {
    list_shape_selectors(info, shapes).iter().fold(1, |count: usize, (_, values)| count.saturating_mul(values.len()))
}

/// Lists every combination of selector attribute values.
pub(crate) fn list_selector_combinations(
    info: &OpInfo,
    shapes: &BTreeMap<String, TensorShape>,
) -> Vec<BTreeMap<String, AttrValue>> {
    let mut combinations = vec![BTreeMap::new()];
    for (name, values) in list_shape_selectors(info, shapes) {
        let add_value = |combination: &BTreeMap<_, _>, value: &AttrValue| {
            combination.clone().into_iter().chain([(name.clone(), value.clone())]).collect()
        };
        combinations = combinations
            .iter()
            .flat_map(|combination| values.iter().map(move |value| add_value(combination, value)))
            .collect();
    }
    combinations
}

fn bind_dimensions(
    info: &OpInfo,
    inputs: &[(usize, &ShapePattern)],
    outputs: &[ShapePattern],
) -> Result<Vec<DimensionBinding>, UnsolvedDimension> {
    let mut bound_names: BTreeSet<String> =
        info.attrs.iter().filter(|attr| attr.kind == AttrType::Int).map(|attr| attr.name.clone()).collect();
    let candidates = DimensionBinding::list_candidates(inputs);
    let mut bindings = Vec::new();
    while let Some(candidate) = candidates.iter().find(|candidate| {
        !bound_names.contains(candidate.name())
            && candidate.list_dependencies().iter().all(|name| bound_names.contains(*name))
    }) {
        bound_names.insert(candidate.name().to_owned());
        bindings.push(candidate);
    }

    let mut required_names = BTreeSet::new();
    for (output, pattern) in outputs.iter().enumerate() {
        if let Some(name) = pattern.list_names().into_iter().find(|name| !bound_names.contains(*name)) {
            return Err(UnsolvedDimension { output, name: name.to_owned() });
        }
        required_names.extend(pattern.list_names());
    }
    for binding in bindings.iter().rev() {
        if required_names.contains(binding.name()) {
            required_names.extend(binding.list_dependencies());
        }
    }
    Ok(bindings.into_iter().filter(|binding| required_names.contains(binding.name())).cloned().collect())
}

/// Every binding that one input's pattern allows.
fn list_pattern_bindings(input: usize, ShapePattern(terms): &ShapePattern) -> Vec<DimensionBinding> {
    let mut bindings = Vec::new();
    for (index, term) in terms.iter().enumerate() {
        let preceding_terms = terms[..index].to_vec();
        match term {
            ShapeTerm::Group(name) => bindings.push(DimensionBinding::Group {
                name: name.clone(),
                input,
                preceding_terms,
                following_terms: terms[index + 1..].to_vec(),
            }),
            ShapeTerm::Dim(expr) => bindings.extend(
                invert_expression(expr, DimensionExpression::Name(SIZE_VARIABLE.into())).into_iter().map(
                    |(name, value)| DimensionBinding::Dim {
                        name,
                        input,
                        preceding_terms: preceding_terms.clone(),
                        value,
                    },
                ),
            ),
            ShapeTerm::Ones(_) => {}
        }
    }
    bindings
}

/// Solves `expr = size` for each of its names. A division drops its remainder, so it cannot be undone.
fn invert_expression(expr: &DimensionExpression, size: DimensionExpression) -> Vec<(String, DimensionExpression)> {
    let (left, operator, right) = match expr {
        DimensionExpression::Name(name) => return vec![(name.clone(), size)],
        DimensionExpression::Number(_) | DimensionExpression::Binary(_, '/', _) => return Vec::new(),
        DimensionExpression::Binary(left, operator, right) => (left, *operator, right),
    };
    let size = Box::new(size);
    let (left_solution, right_solution) = match operator {
        '+' => (
            DimensionExpression::Binary(size.clone(), '-', right.clone()),
            DimensionExpression::Binary(size, '-', left.clone()),
        ),
        '-' => (
            DimensionExpression::Binary(size.clone(), '+', right.clone()),
            DimensionExpression::Binary(left.clone(), '-', size),
        ),
        _ => (
            DimensionExpression::Binary(size.clone(), '/', right.clone()),
            DimensionExpression::Binary(size, '/', left.clone()),
        ),
    };
    [invert_expression(left, left_solution), invert_expression(right, right_solution)].concat()
}
