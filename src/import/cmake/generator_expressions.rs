//! Evaluates generator expressions, as for the C++ sources of a release build.

use super::condition::is_false_constant;
use super::state::UNSET_MARKER;

/// Returns `args` with their generator expressions evaluated. An unsupported expression stays, as one item.
pub(crate) fn resolve_generator_expressions(args: &[String]) -> Vec<String> {
    let mut joined_args: Vec<String> = Vec::new();
    for arg in args {
        match joined_args.last_mut().filter(|last_arg| last_arg.matches("$<").count() > last_arg.matches('>').count()) {
            Some(unclosed_expression) => *unclosed_expression += &format!(";{arg}"),
            None => joined_args.push(arg.clone()),
        }
    }
    let resolve_argument = |arg: String| match arg.contains("$<").then(|| evaluate_text(&arg)).flatten() {
        Some(text) => text.split(';').filter(|item| !item.is_empty()).map(String::from).collect(),
        None => vec![arg],
    };
    joined_args.into_iter().flat_map(resolve_argument).collect()
}

/// Evaluates the expressions of `text` from the innermost outwards.
fn evaluate_text(text: &str) -> Option<String> {
    let mut text = text.to_owned();
    while let Some(start) = text.rfind("$<") {
        let end = start + text[start..].find('>')?;
        let (name, operand) = text[start + 2..end].split_once(':')?;
        let value = evaluate_expression(name, operand)?;
        text.replace_range(start..=end, &value);
    }
    Some(text)
}

fn evaluate_expression(name: &str, operand: &str) -> Option<String> {
    let operands: Vec<&str> = operand.split(',').collect();
    let is_true = match (name, &operands[..]) {
        ("1" | "BUILD_INTERFACE", _) => return Some(operand.into()),
        ("0" | "INSTALL_INTERFACE", _) => return Some(String::new()),
        ("IF", ["1", value, _] | ["0", _, value]) => return Some(value.to_string()),
        ("BOOL", _) if !operand.contains(UNSET_MARKER) => !is_false_constant(operand),
        ("BOOL", _) => false,
        ("NOT", _) => operand == "0",
        ("AND", _) => !operands.contains(&"0"),
        ("OR", _) => operands.contains(&"1"),
        ("STREQUAL", [left, right]) => left == right,
        ("CONFIG", _) => operands.iter().any(|configuration| configuration.eq_ignore_ascii_case("release")),
        ("COMPILE_LANGUAGE", _) => operands.contains(&"CXX"),
        _ => return None,
    };
    Some(u8::from(is_true).to_string())
}
