//! The commands that compute with lists and numbers.

use std::collections::HashMap;

use regex_lite::Regex;

use super::state::{CmakeInterpreter, UNSET_MARKER};

/// The largest `foreach(RANGE)` that is evaluated.
const MAX_RANGE_LENGTH: i64 = 100_000;

impl CmakeInterpreter {
    /// Returns the variable that a `list` or `math` command sets, and its value; `None` for other commands.
    pub(super) fn evaluate_list_command<'a>(&self, command: &str, args: &[&'a str]) -> Option<(&'a str, String)> {
        let get_items = |name: &str| self.get_list(name).into_iter();
        let join_items = |items: Vec<String>| items.join(";");
        Some(match (command, args) {
            ("list", &["LENGTH", list, name]) => (name, get_items(list).len().to_string()),
            ("list", &["FIND", list, item, name]) => {
                (name, get_items(list).position(|other| other == item).map_or("-1".into(), |index| index.to_string()))
            }
            ("list", &["GET", list, index, name]) => {
                let index: isize = index.parse().ok()?;
                let item = match usize::try_from(index) {
                    Ok(index) => get_items(list).nth(index),
                    Err(_) => get_items(list).nth_back(index.unsigned_abs() - 1),
                };
                (name, item?)
            }
            ("list", &["FILTER", name, mode, "REGEX", pattern]) => {
                let regex = Regex::new(pattern).ok()?;
                (name, join_items(get_items(name).filter(|item| regex.is_match(item) == (mode == "INCLUDE")).collect()))
            }
            ("list", &["SORT", name]) => {
                let mut items = self.get_list(name);
                items.sort();
                (name, join_items(items))
            }
            ("list", &["REVERSE", name]) => (name, join_items(get_items(name).rev().collect())),
            ("list", &["INSERT", name, index, ref new_items @ ..]) => {
                let mut items = self.get_list(name);
                let index: usize = index.parse().ok().filter(|index| *index <= items.len())?;
                items.splice(index..index, new_items.iter().map(ToString::to_string));
                (name, join_items(items))
            }
            ("list", &["TRANSFORM", name, "APPEND", suffix]) => {
                (name, join_items(get_items(name).map(|item| item + suffix).collect()))
            }
            ("list", &["PREPEND", name, ref items @ ..]) => {
                (name, join_items(items.iter().map(ToString::to_string).chain(get_items(name)).collect()))
            }
            ("list", &["JOIN", list, separator, name]) => (name, self.get_list(list).join(separator)),
            ("list", &["TRANSFORM", name, "PREPEND", prefix]) => {
                (name, join_items(get_items(name).map(|item| format!("{prefix}{item}")).collect()))
            }
            ("list", &["TRANSFORM", name, "TOLOWER"]) => {
                (name, self.variables.get(name).filter(|value| !value.contains(UNSET_MARKER))?.to_lowercase())
            }
            ("math", &["EXPR", name, expression]) => (name, evaluate_binary_expression(expression)?.to_string()),
            _ => return None,
        })
    }

    /// Runs `cmake_parse_arguments`. Returns false if `args` are incomplete.
    pub(super) fn parse_arguments(&mut self, args: &[&str]) -> bool {
        let (signature, values): (&[&str], Vec<String>) = match args {
            ["PARSE_ARGV", start, signature @ ..] => {
                (signature, self.get_list("ARGV").into_iter().skip(start.parse().unwrap_or(0)).collect())
            }
            _ => (&args[..args.len().min(4)], args.iter().skip(4).map(ToString::to_string).collect()),
        };
        let &[prefix, flags, single_keywords, list_keywords] = signature else { return false };
        let contains_keyword = |keywords: &str, value: &str| keywords.split(';').any(|keyword| keyword == value);
        const UNPARSED: &str = "UNPARSED_ARGUMENTS";
        let (mut parsed_values, mut keyword) = (HashMap::<&str, Vec<&str>>::new(), UNPARSED);
        for value in values.iter().filter(|value| !value.is_empty()) {
            if contains_keyword(flags, value) {
                parsed_values.insert(value, vec!["TRUE"]);
                keyword = UNPARSED;
            } else if contains_keyword(single_keywords, value) || contains_keyword(list_keywords, value) {
                keyword = value;
            } else {
                parsed_values.entry(keyword).or_default().push(value);
                if contains_keyword(single_keywords, keyword) {
                    keyword = UNPARSED;
                }
            }
        }
        for keyword in [flags, single_keywords, list_keywords, UNPARSED].iter().flat_map(|list| list.split(';')) {
            let name = format!("{prefix}_{keyword}");
            match parsed_values.get(keyword) {
                Some(values) => self.set_variable(&name, values.join(";")),
                None if contains_keyword(flags, keyword) => self.set_variable(&name, "FALSE"),
                None => self.variables.set(name, None),
            }
        }
        true
    }
}

/// The items of `foreach(RANGE bounds)`.
pub(super) fn expand_range(bounds: &[String]) -> Option<Vec<String>> {
    let bounds: Vec<i32> = bounds.iter().map(|bound| bound.parse().ok()).collect::<Option<_>>()?;
    let (start, end, step) = match bounds[..] {
        [end] => (0, end, 1),
        [start, end] => (start, end, 1),
        [start, end, step] => (start, end, usize::try_from(step).ok().filter(|step| *step > 0)?),
        _ => return None,
    };
    (i64::from(end) - i64::from(start) <= MAX_RANGE_LENGTH)
        .then(|| (start..=end).step_by(step).map(|item| item.to_string()).collect())
}

/// Evaluates `a + b`, `a - b`, `a * b` or `a / b`.
fn evaluate_binary_expression(expression: &str) -> Option<i64> {
    let expression = expression.trim();
    let offset = 1 + expression.get(1..)?.find(['+', '-', '*', '/'])?;
    let (left, right): (i64, i64) =
        (expression[..offset].trim().parse().ok()?, expression[offset + 1..].trim().parse().ok()?);
    match &expression[offset..=offset] {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        _ => left.checked_div(right),
    }
}
