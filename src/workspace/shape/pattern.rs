//! The syntax tree of a shape, and its evaluation.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use omni_core::opp::{AttrType, AttrValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A tensor's shape: one pattern, or one for each value of an attribute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TensorShape {
    Fixed(ShapePattern),
    ByAttribute {
        #[serde(rename = "by")]
        selector_name: String,
        patterns: IndexMap<String, ShapePattern>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct ShapePattern(pub Vec<ShapeTerm>);

#[derive(Debug, Clone, PartialEq)]
pub enum ShapeTerm {
    Dim(DimensionExpression),
    /// `*name`: any number of dimensions.
    Group(String),
    /// `*ones(name)`: as many dimensions of size 1 as the group has.
    Ones(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum DimensionExpression {
    Number(i64),
    Name(String),
    /// `+`, `-`, `*`, or `/`, which drops the remainder. A precondition also has `%`.
    Binary(Box<DimensionExpression>, char, Box<DimensionExpression>),
}

/// The value of a name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum DimensionValue {
    Scalar(i64),
    Group(Vec<i64>),
}

impl DimensionValue {
    pub(crate) fn get_sizes(&self) -> &[i64] {
        match self {
            Self::Scalar(size) => std::slice::from_ref(size),
            Self::Group(sizes) => sizes,
        }
    }
}

pub type DimensionValues = BTreeMap<String, DimensionValue>;

impl TensorShape {
    /// Evaluates the shape with the dimension values `dims` and the attribute values `attrs`.
    pub fn evaluate_sizes(&self, dims: &DimensionValues, attrs: &BTreeMap<String, AttrValue>) -> Result<Vec<i64>> {
        let get_scalar = |name: &str| match (attrs.get(name), dims.get(name)) {
            (Some(AttrValue::Int(value)), _) | (_, Some(DimensionValue::Scalar(value))) => Ok(*value),
            (_, Some(DimensionValue::Group(_))) => {
                bail!("`{name}` is one dimension, so give it a number and not a list")
            }
            _ => bail!("the dimension `{name}` has no size"),
        };
        let get_group = |name: &str| match dims.get(name) {
            Some(DimensionValue::Group(sizes)) => Ok(sizes.clone()),
            Some(DimensionValue::Scalar(size)) => Ok(vec![*size]),
            None => bail!("the dimensions `{name}` have no sizes"),
        };
        let mut sizes = Vec::new();
        for term in &self.select_pattern(attrs)?.0 {
            match term {
                ShapeTerm::Dim(expr) => sizes.push(expr.evaluate(&get_scalar)?),
                ShapeTerm::Group(name) => sizes.extend(get_group(name)?),
                ShapeTerm::Ones(name) => sizes.extend(get_group(name)?.iter().map(|_| 1)),
            }
        }
        ensure!(sizes.iter().all(|size| *size >= 0), "the shape {sizes:?} has a negative size");
        Ok(sizes)
    }

    /// Returns the pattern that `attrs` selects.
    pub(crate) fn select_pattern(&self, attrs: &BTreeMap<String, AttrValue>) -> Result<&ShapePattern> {
        let (selector_name, patterns) = match self {
            Self::Fixed(pattern) => return Ok(pattern),
            Self::ByAttribute { selector_name, patterns } => (selector_name, patterns),
        };
        let value = match attrs.get(selector_name) {
            Some(AttrValue::Str(value)) => value.clone(),
            Some(AttrValue::Int(value)) => value.to_string(),
            Some(AttrValue::Bool(value)) => value.to_string(),
            _ => bail!("the attribute `{selector_name}` selects a shape but has no value"),
        };
        patterns.get(&value).with_context(|| format!("there is no shape for `{selector_name}` = `{value}`"))
    }

    pub(crate) fn list_patterns(&self) -> Vec<&ShapePattern> {
        match self {
            Self::Fixed(pattern) => vec![pattern],
            Self::ByAttribute { patterns, .. } => patterns.values().collect(),
        }
    }
}

/// Parses `key` of a shape table as an attribute value of the type `kind`.
pub(crate) fn parse_selector_value(kind: AttrType, key: &str) -> Option<AttrValue> {
    match kind {
        AttrType::Str => Some(AttrValue::Str(key.to_owned())),
        AttrType::Int => key.parse().ok().filter(|number: &i64| number.to_string() == key).map(AttrValue::Int),
        AttrType::Bool => key.parse().ok().map(AttrValue::Bool),
        _ => None,
    }
}

impl ShapePattern {
    /// Every name that the pattern uses.
    pub(crate) fn list_names(&self) -> Vec<&str> {
        self.0.iter().flat_map(ShapeTerm::list_names).collect()
    }
}

impl ShapeTerm {
    pub(crate) fn list_names(&self) -> Vec<&str> {
        match self {
            Self::Dim(expr) => expr.list_names(),
            Self::Group(name) | Self::Ones(name) => vec![name],
        }
    }
}

impl DimensionExpression {
    pub(crate) fn list_names(&self) -> Vec<&str> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Name(name) => vec![name],
            Self::Binary(left, _, right) => [left.list_names(), right.list_names()].concat(),
        }
    }

    pub(super) fn evaluate(&self, get_value: &impl Fn(&str) -> Result<i64>) -> Result<i64> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Name(name) => get_value(name),
            Self::Binary(left, operator, right) => {
                let (left, right) = (left.evaluate(get_value)?, right.evaluate(get_value)?);
                let result = match operator {
                    '+' => left.checked_add(right),
                    '-' => left.checked_sub(right),
                    '*' => left.checked_mul(right),
                    '%' => left.checked_rem(right),
                    _ => left.checked_div(right),
                };
                result.with_context(|| format!("`{self}` overflows or divides by zero"))
            }
        }
    }
}
