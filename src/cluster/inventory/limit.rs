//! `--limit`, which has the syntax and the meaning of Ansible's host patterns.
//!
//! Where Ansible only warns, as of a term that matches nothing, this module returns an error.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use omni_core::error::{Hint, format_suggestion};
use omni_core::files;
use regex_lite::Regex;

use super::groups::InventoryGroups;

/// The names of the selected hosts: the union of the plain terms, within each `&term`, without each `!term`.
pub fn select_hosts<'a>(groups: &'a InventoryGroups, limit: &str) -> Result<BTreeSet<&'a str>> {
    let terms = read_terms(limit)?;
    let mut union: Option<BTreeSet<&str>> = None;
    let mut filters = Vec::new();
    for term in &terms {
        if let Some(name) = groups.find_host(term) {
            ensure!(!term.starts_with(['!', '&']), "`{term}` is both the name of a host and a pattern");
            union.get_or_insert_default().insert(name);
        } else if let Some(operand) = term.strip_prefix(['!', '&']) {
            filters.push((BTreeSet::from_iter(match_term(groups, operand)?), term.starts_with('&')));
        } else {
            union.get_or_insert_default().extend(match_term(groups, term)?);
        }
    }
    let mut selected_names = union.unwrap_or_else(|| groups.host_names().collect());
    for (names, is_intersection) in filters {
        selected_names.retain(|name| names.contains(name) == is_intersection);
    }
    ensure!(!selected_names.is_empty(), "`--limit` selects no host");
    Ok(selected_names)
}

/// The terms of `limit`, with each `@FILE` replaced by the lines of that file.
fn read_terms(limit: &str) -> Result<Vec<String>> {
    let mut terms = Vec::new();
    for term in split_terms(limit)?.into_iter().map(str::trim).filter(|term| !term.is_empty()) {
        let Some(path) = term.strip_prefix('@') else {
            terms.push(term.to_owned());
            continue;
        };
        let text = files::read_text(Path::new(path))?;
        ensure!(!text.trim().is_empty(), "the `--limit` file `{path}` is empty");
        terms.extend(text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
    }
    // Ansible would select every host, which an unset shell variable must not cause.
    ensure!(!terms.is_empty(), "`--limit` is empty");
    Ok(terms)
}

/// Splits at commas. Without a comma, splits anything but an address at the colons and spaces outside brackets.
fn split_terms(limit: &str) -> Result<Vec<&str>> {
    if limit.contains(',') {
        return Ok(limit.split(',').collect());
    }
    let ipv6 = Regex::new(r"(?i)^(([0-9a-f]{1,4}:){7}[0-9a-f]|([0-9a-f]{1,4}:)+:|::)")?;
    let host_and_port = Regex::new(r"^([\w.-]|[^\x00-\x7f]|\[[^\]]*\])+:[0-9]+$")?;
    if ipv6.is_match(limit) || host_and_port.is_match(limit) {
        return Ok(vec![limit]);
    }
    let term = Regex::new(r"([^\s:\[\]]|\[[^\]]*\])+")?;
    ensure!(!term.replace_all(limit, "").contains(['[', ']']), "the brackets in `--limit {limit}` are not balanced");
    Ok(term.find_iter(limit).map(|regex_match| regex_match.as_str()).collect())
}

/// The hosts of a term that has no `!` or `&`.
fn match_term<'a>(groups: &'a InventoryGroups, term: &str) -> Result<Vec<&'a str>> {
    static SUBSCRIPT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([^~].*)\[(-?[0-9]+|[0-9]+[:-][0-9]*)\]$").expect("the regular expression is valid")
    });
    let Some(captures) = SUBSCRIPT.captures(term) else {
        let (group_names, mut host_names) = match_names(groups, term)?;
        host_names.extend(group_names.into_iter().flat_map(|group| groups.list_hosts(group).names));
        return Ok(host_names);
    };
    let select_by_subscript = || {
        let (group_names, host_names) = match_names(groups, &captures[1])?;
        let (names, is_ordered) = match (group_names.as_slice(), host_names.is_empty()) {
            ([], _) => (host_names, true),
            ([group], true) => {
                let list = groups.list_hosts(group);
                (list.names, list.is_ordered)
            }
            _ => (Vec::new(), false),
        };
        ensure!(
            is_ordered && groups.has_source_order,
            "the inventory does not define the order of the hosts of `{}`",
            &captures[1]
        );
        apply_subscript(&names, &captures[2])
    };
    select_by_subscript()
        .with_context(|| format!("`{term}` ends with a subscript, which selects a group's hosts by index"))
}

/// `subscript` is `INDEX`, `-INDEX`, `FIRST:` or `FIRST:LAST`. `LAST` is inclusive.
fn apply_subscript<'a>(names: &[&'a str], subscript: &str) -> Result<Vec<&'a str>> {
    let (first, last) = if let Some((first, last)) = subscript.split_once(':') {
        (first.parse()?, if last.is_empty() { usize::MAX } else { last.parse()? })
    } else if let Ok(index) = subscript.parse::<isize>() {
        let index = if index < 0 { names.len().wrapping_add_signed(index) } else { index.unsigned_abs() };
        (index, index)
    } else {
        bail!("`[{subscript}]` is neither `[INDEX]` nor `[FIRST:LAST]`");
    };
    ensure!(
        first <= last && first < names.len(),
        "`[{subscript}]` selects none of {}",
        omni_core::format_count(names.len(), "host")
    );
    Ok(names[first..=last.min(names.len() - 1)].to_vec())
}

/// The groups and the hosts whose names match a name, a wildcard or a `~regex`.
fn match_names<'a>(groups: &'a InventoryGroups, expression: &str) -> Result<(Vec<&'a str>, Vec<&'a str>)> {
    let list_all_names = || groups.host_names().chain(groups.group_names());
    let filter_names = |is_match: &dyn Fn(&str) -> bool| -> (Vec<&'a str>, Vec<&'a str>) {
        (
            groups.group_names().filter(|name| is_match(name)).collect(),
            groups.host_names().filter(|name| is_match(name)).collect(),
        )
    };
    let (group_names, host_names) = if let Some(source) = expression.strip_prefix('~') {
        let regex = compile_regex(source, list_all_names().all(str::is_ascii))
            .with_context(|| format!("`{expression}` is not a supported regular expression"))?;
        filter_names(&|name| regex.find(name).is_some_and(|regex_match| regex_match.start() == 0))
    } else if expression.contains(['*', '?', '[']) {
        let wildcard = glob::Pattern::new(expression).ok().filter(|_| !expression.contains("**"));
        let wildcard = wildcard.with_context(|| format!("`{expression}` is not a supported wildcard"))?;
        filter_names(&|name| wildcard.matches(name))
    } else {
        // A group shadows the host of the same name, unless the name has a dot.
        let group = groups.find_group(expression);
        let host = groups.find_host(expression).filter(|_| group.is_none() || expression.contains('.'));
        (Vec::from_iter(group), Vec::from_iter(host))
    };
    if group_names.is_empty() && host_names.is_empty() {
        let error = anyhow!(
            "it has no host or group `{expression}`; {}",
            format_suggestion(expression, list_all_names().take(200))
        );
        return Err(error.with_hint("`--limit` is split at commas; if it has no comma, at colons and spaces"));
    }
    Ok((group_names, host_names))
}

/// Rejects the constructs to which Python's `re` and `regex_lite` give different meanings.
fn compile_regex(source: &str, are_names_ascii: bool) -> Result<Regex> {
    let incompatible_syntax = Regex::new(r"\[:|\\[<>z]|\\b\{|[*+?}]\+")?;
    let unicode_dependent_syntax = Regex::new(r"\\[wWdDsSbB]|\(\?[a-z]*i")?;
    let regex_match =
        incompatible_syntax.find(source).or_else(|| unicode_dependent_syntax.find(source).filter(|_| !are_names_ascii));
    if let Some(regex_match) = regex_match {
        bail!("`{}` would not match as it does in Ansible", regex_match.as_str());
    }
    Ok(Regex::new(source)?)
}
