//! The `string` command.

use regex_lite::Regex;
use serde_json::Value;

use super::state::UNSET_MARKER;

/// Returns the variable that `string(args)` sets, and its new value. `get_variable` returns a variable's current value.
pub(crate) fn evaluate_string_command<'a>(
    args: &[&'a str],
    get_variable: impl Fn(&str) -> String,
) -> Option<(&'a str, String)> {
    Some(match *args {
        ["TOLOWER", text, name] => (name, map_resolved_segments(text, str::to_ascii_lowercase)),
        ["TOUPPER", text, name] => (name, map_resolved_segments(text, str::to_ascii_uppercase)),
        ["LENGTH", text, name] if !text.contains(UNSET_MARKER) => (name, text.len().to_string()),
        ["FIND", text, search_text, name] if !text.contains(UNSET_MARKER) => {
            (name, text.find(search_text).map_or("-1".into(), |offset| offset.to_string()))
        }
        ["SUBSTRING", text, start, length, name] if !text.contains(UNSET_MARKER) => {
            let remainder = text.get(start.parse().ok()?..)?;
            (name, length.parse().ok().and_then(|length| remainder.get(..length)).unwrap_or(remainder).into())
        }
        ["JSON", name, operation, text, ref keys @ ..] => (name, query_json(operation, text, keys)?),
        ["REGEX", "MATCHALL", pattern, name, ref texts @ ..] => (
            name,
            apply_regex(pattern, texts, |regex, text| {
                Vec::from_iter(regex.find_iter(text).map(|regex_match| regex_match.as_str())).join(";")
            })?,
        ),
        ["STRIP", text, name] => (name, text.trim_ascii().into()),
        ["APPEND", name, ref texts @ ..] => (name, get_variable(name) + &texts.concat()),
        ["PREPEND", name, ref texts @ ..] => (name, texts.concat() + &get_variable(name)),
        ["CONCAT", name, ref texts @ ..] => (name, texts.concat()),
        ["JOIN", separator, name, ref texts @ ..] => (name, texts.join(separator)),
        ["REPLACE", search_text, replacement, name, ref texts @ ..] if !search_text.is_empty() => {
            (name, map_resolved_segments(&texts.concat(), |segment| segment.replace(search_text, replacement)))
        }
        ["REGEX", "MATCH", pattern, name, ref texts @ ..] => (
            name,
            apply_regex(pattern, texts, |regex, text| {
                regex.find(text).map_or("", |regex_match| regex_match.as_str()).into()
            })?,
        ),
        ["REGEX", "REPLACE", pattern, replacement, name, ref texts @ ..] => {
            let backreference = Regex::new(r"\\(\d)").expect("the pattern is valid");
            let replacement = backreference.replace_all(&replacement.replace('$', "$$"), "$${$1}").into_owned();
            (name, apply_regex(pattern, texts, |regex, text| regex.replace_all(text, &replacement).into())?)
        }
        _ => return None,
    })
}

/// Evaluates `string(JSON <name> GET)` or `string(JSON <name> LENGTH)`.
fn query_json(operation: &str, text: &str, keys: &[&str]) -> Option<String> {
    let document: Value = serde_json::from_str(text).ok()?;
    let value = keys
        .iter()
        .try_fold(&document, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)))?;
    Some(match (operation, value) {
        ("LENGTH", Value::Array(items)) => items.len().to_string(),
        ("LENGTH", Value::Object(members)) => members.len().to_string(),
        ("GET", Value::String(text)) => text.clone(),
        ("GET", Value::Bool(is_true)) => if *is_true { "ON" } else { "OFF" }.into(),
        ("GET", _) => value.to_string(),
        _ => return None,
    })
}

/// Applies `transform` to the segments of `text` outside unset-variable markers.
fn map_resolved_segments(text: &str, transform: impl Fn(&str) -> String) -> String {
    let segments = text.split(UNSET_MARKER).enumerate();
    Vec::from_iter(segments.map(|(index, segment)| if index % 2 == 0 { transform(segment) } else { segment.into() }))
        .join(&UNSET_MARKER.to_string())
}

/// Applies `pattern` to `texts`. Text with an unset variable is returned unchanged, so that its use is reported.
fn apply_regex(pattern: &str, texts: &[&str], apply: impl Fn(&Regex, &str) -> String) -> Option<String> {
    let (regex, text) = (Regex::new(pattern).ok()?, texts.concat());
    Some(if text.contains(UNSET_MARKER) { text } else { apply(&regex, &text) })
}
