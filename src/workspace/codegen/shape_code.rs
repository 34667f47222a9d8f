//! C++ statements that read dimensions through a `ShapeAccessor` and test preconditions, for shape inference and for
//! the checks of the aclnn function.

use omni_core::opp::{AttrInfo, AttrValue, OpInfo};

use super::syntax::{format_initializer_list, format_literal};
use crate::workspace::shape::{
    DimensionBinding, DimensionExpression, Precondition, SIZE_VARIABLE, ShapeInference, ShapePattern, ShapeTerm,
};

pub(super) struct ShapeCodeWriter<'a> {
    pub info: &'a OpInfo,
    /// The C++ expression for the value of an attribute, by its index.
    pub format_attribute: &'a dyn Fn(usize, &AttrInfo) -> String,
}

/// Inserts the arithmetic on sizes into `support_code`, which defines `Dims` before the marker.
pub(super) fn complete_support_code(support_code: &str) -> String {
    support_code.replace("// ARITHMETIC\n", include_str!("shape_arithmetic.inc"))
}

pub(super) fn format_block(conditions: Vec<String>, statements: &[String]) -> String {
    let condition_prefix =
        if conditions.is_empty() { String::new() } else { format!("if ({}) ", conditions.join(" &&\n        ")) };
    format!("    {condition_prefix}{{\n        {}\n    }}\n", statements.join("\n        "))
}

impl ShapeCodeWriter<'_> {
    /// A block that runs for the selector values of `inference`: it creates the accessor from `accessor_argument`,
    /// binds the dimensions, and runs `statements`.
    pub fn format_inference_block(
        &self,
        inference: &ShapeInference,
        accessor_argument: &str,
        statements: impl IntoIterator<Item = String>,
    ) -> String {
        let conditions = inference.attribute_values.iter().map(|(name, value)| match value {
            AttrValue::Str(_) => {
                format!("std::strcmp({}, {}) == 0", self.format_named_attribute(name), format_literal(value))
            }
            _ => format!("{} == {}", self.format_named_attribute(name), format_literal(value)),
        });
        let bindings = inference.bindings.iter().map(|binding| self.format_binding(inference, binding));
        let accessor = format!("ShapeAccessor shapes({accessor_argument});");
        format_block(conditions.collect(), &Vec::from_iter([accessor].into_iter().chain(bindings).chain(statements)))
    }

    /// The terms of `pattern`, as an initializer list of `Dims`.
    pub fn format_pattern(&self, inference: &ShapeInference, pattern: &ShapePattern) -> String {
        format_initializer_list(pattern.0.iter().map(|term| match term {
            ShapeTerm::Dim(expr) => {
                format!("Dims{{{}}}", format_size(expr, &|name| self.format_variable(inference, name)))
            }
            ShapeTerm::Group(name) => format!("dim_{name}"),
            ShapeTerm::Ones(name) => format!("MakeOnes(dim_{name})"),
        }))
    }

    /// Statements that run `failure_statement` if the sizes are known and do not meet `precondition`.
    pub fn format_precondition(
        &self,
        inference: &ShapeInference,
        precondition: &Precondition,
        failure_statement: &str,
    ) -> Vec<String> {
        let format_value = |name: &str| match inference.bindings.iter().find(|binding| binding.name() == name) {
            Some(DimensionBinding::Group { .. }) => format!("CountElements(dim_{name})"),
            _ => self.format_variable(inference, name),
        };
        let mut statements = vec!["bool isMet = false, isDefined;".to_owned()];
        statements.extend(precondition.alternatives.iter().map(|comparison| {
            let [left, right] = [&comparison.left, &comparison.right].map(|side| format_operand(side, &format_value));
            format!("isDefined = true, isMet |= {left} {} {right} && isDefined;", comparison.operator)
        }));
        let known_sizes = inference.bindings.iter().map(|binding| format!(" && {} >= 0", format_value(binding.name())));
        statements.push(format!(
            "if (!isMet && shapes.IsKnown(){}) {{ {failure_statement} }}",
            String::from_iter(known_sizes)
        ));
        statements
    }

    fn format_named_attribute(&self, name: &str) -> String {
        let index =
            self.info.attrs.iter().position(|attr| attr.name == name).expect("an inference names only attributes");
        (self.format_attribute)(index, &self.info.attrs[index])
    }

    fn format_variable(&self, inference: &ShapeInference, name: &str) -> String {
        let is_bound = inference.bindings.iter().any(|binding| binding.name() == name);
        if is_bound { format!("dim_{name}") } else { self.format_named_attribute(name) }
    }

    fn format_binding(&self, inference: &ShapeInference, binding: &DimensionBinding) -> String {
        // The aclnn checks skip in-place outputs, so a size that only such an output has is unused there.
        const DECLARATION: &str = "[[maybe_unused]] const";
        match binding {
            DimensionBinding::Group { name, input, preceding_terms, following_terms } => {
                let [skip_front, skip_back] = [preceding_terms, following_terms].map(|terms| format_rank(terms));
                format!("{DECLARATION} Dims dim_{name} = shapes.GetGroup({input}, {skip_front}, {skip_back});")
            }
            DimensionBinding::Dim { name, input, preceding_terms, value } => {
                let format_name = |name: &str| match name {
                    SIZE_VARIABLE => format!("shapes.GetSize({input}, {})", format_rank(preceding_terms)),
                    _ => self.format_variable(inference, name),
                };
                format!("{DECLARATION} int64_t dim_{name} = {};", format_size(value, &format_name))
            }
        }
    }
}

/// Returns a C++ expression for the number of dimensions in `terms`.
fn format_rank(terms: &[ShapeTerm]) -> String {
    let format_term_rank = |term: &ShapeTerm| match term {
        ShapeTerm::Dim(_) => "1".to_owned(),
        ShapeTerm::Group(name) | ShapeTerm::Ones(name) => format!("dim_{name}.GetDimNum()"),
    };
    if terms.is_empty() { "0".into() } else { terms.iter().map(format_term_rank).collect::<Vec<_>>().join(" + ") }
}

/// A size, which is unknown if any operand is.
fn format_size(expr: &DimensionExpression, format_name: &dyn Fn(&str) -> String) -> String {
    match expr {
        DimensionExpression::Number(number) => number.to_string(),
        DimensionExpression::Name(name) => format_name(name),
        DimensionExpression::Binary(left, operator, right) => {
            format!(
                "ApplyOperator({}, '{operator}', {})",
                format_size(left, format_name),
                format_size(right, format_name)
            )
        }
    }
}

/// One side of a comparison, which may be negative.
fn format_operand(expr: &DimensionExpression, format_name: &dyn Fn(&str) -> String) -> String {
    match expr {
        DimensionExpression::Number(number) => format!("INT64_C({number})"),
        DimensionExpression::Name(name) => format_name(name),
        DimensionExpression::Binary(left, operator, right) => {
            let (left, right) = (format_operand(left, format_name), format_operand(right, format_name));
            match operator {
                '/' | '%' => format!("Divide({left}, '{operator}', {right}, isDefined)"),
                _ => format!("({left} {operator} {right})"),
            }
        }
    }
}
