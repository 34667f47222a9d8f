//! Parsers for option values.

use semver::Version;

/// Parses a semantic version, with an optional `v` prefix as in a git tag.
pub(crate) fn parse_version(text: &str) -> Result<Version, String> {
    let unprefixed_text = text.trim().trim_start_matches(['v', 'V']);
    unprefixed_text.parse().map_err(|_| "a version has three numbers, such as `1.2.0` or `1.2.0-rc.1`".into())
}

/// Reads `512M`, `1.5G` or `24GiB` as bytes, in powers of 1024. A nonzero number without a unit is rejected.
pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = text[number.len()..].to_lowercase();
    let is_unit = |letter: &&str| {
        unit.strip_prefix(*letter).is_some_and(|unit_suffix| ["", "b", "i", "ib"].contains(&unit_suffix))
    };
    match (number.trim().parse::<f64>(), ["k", "m", "g", "t"].iter().position(is_unit)) {
        (Ok(0.0), _) => Ok(0),
        (Ok(number), Some(index)) if number > 0.0 => Ok((number * (1u64 << (10 * (index + 1))) as f64) as u64),
        _ => Err("expected a number and a unit (K, M, G or T), such as `24G`".into()),
    }
}
