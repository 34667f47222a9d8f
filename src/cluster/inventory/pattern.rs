//! The first word of a host's line: ranges such as `npu[01:16]`, and a `:port`.

use anyhow::{Context, Result, ensure};

use super::constants::MAX_HOSTS;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MAX_PATTERN_BYTES: usize = 1000;
const MAX_RANGES: usize = 8;

/// The names that `pattern` expands to, and their port.
pub(crate) fn expand_pattern(pattern: &str) -> Result<(Vec<String>, Option<&str>)> {
    ensure!(pattern.len() <= MAX_PATTERN_BYTES, "a host's name is longer than {MAX_PATTERN_BYTES} bytes");
    let (mut remainder, port) = split_port(pattern);
    ensure!(remainder.matches('[').count() <= MAX_RANGES, "`{pattern}` has more than {MAX_RANGES} ranges");
    let mut names = vec![String::new()];
    while let Some((prefix, suffix)) = remainder.split_once('[') {
        let (range, suffix) =
            suffix.split_once(']').with_context(|| format!("the `[` in `{pattern}` is not closed"))?;
        let items =
            expand_range(range).with_context(|| format!("`[{range}]` is not a range such as `[01:16]` or `[a:f]`"))?;
        ensure!(names.len() * items.len() <= MAX_HOSTS, "`{pattern}` expands to more than {MAX_HOSTS} hosts");
        names = names.iter().flat_map(|name| items.iter().map(move |item| format!("{name}{prefix}{item}"))).collect();
        remainder = suffix;
    }
    Ok((names.into_iter().map(|name| name + remainder).collect(), port))
}

/// An IPv6 address takes a port only as `[address]:port`.
fn split_port(pattern: &str) -> (&str, Option<&str>) {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let Some((host, port)) = pattern.rsplit_once(':').filter(|(_, port)| is_number(port)) else {
        return (pattern, None);
    };
    if let Some(bracketed_address) = host.strip_prefix('[').and_then(|remainder| remainder.strip_suffix(']')) {
        return (bracketed_address, Some(port));
    }
    let is_ipv6 = host.split(['[', ']']).step_by(2).any(|outside_ranges| outside_ranges.contains(':'));
    if is_ipv6 { (pattern, None) } else { (host, Some(port)) }
}

/// `first:last` or `first:last:step`. It stops one item past the limit.
fn expand_range(range: &str) -> Result<Vec<String>> {
    let (first, remainder) = range.split_once(':').context("it has no `:`")?;
    let (last, step) = remainder.split_once(':').unwrap_or((remainder, "1"));
    let step = step.parse::<std::num::NonZeroUsize>().context("its step is not a positive number")?.get();
    let find_letter = |bound: &str| LETTERS.find(bound).filter(|_| bound.len() == 1);
    let items: Vec<String> = if let (Some(first), Some(last)) = (find_letter(first), find_letter(last)) {
        (first..=last).step_by(step).map(|index| LETTERS[index..=index].to_owned()).collect()
    } else {
        let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
        ensure!(width == 0 || width == last.len(), "its bounds differ in length");
        let first: u64 = if first.is_empty() { 0 } else { first.parse()? };
        (first..=last.parse()?).step_by(step).take(MAX_HOSTS + 1).map(|number| format!("{number:0width$}")).collect()
    };
    ensure!(!items.is_empty(), "range `{range}`: start is greater than end");
    Ok(items)
}
