//! CANN release names, their order, and ranges of them.

use std::cmp::Ordering;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

/// A CANN version: complete (`8.1.RC1`, `9.0.0-beta.2`) or a prefix (`8.1`).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CannVersion {
    name: String,
    components: Vec<VersionComponent>,
}

/// Variants in chronological order: `8.0.RC3` is a full release that precedes `8.0.0`, and `9.0.0-beta.1` precedes
/// `9.0.0`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum VersionComponent {
    Preview(String, u32),
    Rc(u32),
    End,
    Number(u32),
}

impl CannVersion {
    /// Whether this version equals `other` or is a prefix of it.
    pub fn is_prefix_of(&self, other: &Self) -> bool {
        other.components.starts_with(&self.components)
    }

    /// Major and minor number.
    pub fn get_series(&self) -> (u32, u32) {
        let get_number = |index| match self.components.get(index) {
            Some(VersionComponent::Number(number)) => *number,
            _ => 0,
        };
        (get_number(0), get_number(1))
    }
}

impl Ord for CannVersion {
    fn cmp(&self, other: &Self) -> Ordering {
        let (left_components, right_components) = (
            self.components.iter().chain([&VersionComponent::End]),
            other.components.iter().chain([&VersionComponent::End]),
        );
        left_components.cmp(right_components).then_with(|| self.name.cmp(&other.name))
    }
}

impl PartialOrd for CannVersion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for CannVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim();
        let parse_component = |word: &str| {
            let (letters, digits) = word.split_at(word.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(word.len()));
            let number = if digits.is_empty() && !letters.is_empty() { 0 } else { digits.parse().ok()? };
            Some(match letters.to_lowercase().as_str() {
                _ if digits.starts_with('+') => return None,
                "" => VersionComponent::Number(number),
                "rc" => VersionComponent::Rc(number),
                other => VersionComponent::Preview(other.to_owned(), number),
            })
        };
        let parts: Option<Vec<VersionComponent>> = name.split(['.', '-']).map(parse_component).collect();
        let parts = parts.filter(|parts| matches!(parts[0], VersionComponent::Number(_)));
        let parts = parts.with_context(|| format!("`{text}` is not a CANN release such as `8.1` or `8.1.RC1`"))?;
        Ok(Self { name: name.to_owned(), components: parts })
    }
}

impl Display for CannVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.name)
    }
}

crate::string_serde!(CannVersion);

/// Comma-separated bounds, such as `>=8.1, <9`. A bound matches a whole series: `<=8.1` includes `8.1.RC1`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CannRange(Vec<(&'static str, CannVersion)>);

impl CannRange {
    pub fn contains(&self, release: &CannVersion) -> bool {
        self.0.iter().all(|(operator, bound)| {
            let order = if bound.is_prefix_of(release) { Ordering::Equal } else { release.cmp(bound) };
            match *operator {
                ">=" => order.is_ge(),
                "<=" => order.is_le(),
                ">" => order.is_gt(),
                "<" => order.is_lt(),
                "!=" => order.is_ne(),
                _ => order.is_eq(),
            }
        })
    }
}

impl FromStr for CannRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim() == "*" {
            return Ok(Self::default());
        }
        let parse_bound = |bound: &str| {
            let bound = bound.trim();
            let operator =
                [">=", "<=", "!=", "==", ">", "<", "="].into_iter().find(|operator| bound.starts_with(operator));
            let operator = operator.unwrap_or("");
            Some((operator, bound[operator.len()..].parse().ok()?))
        };
        let bounds: Option<_> = text.split(',').map(parse_bound).collect();
        bounds.map(Self).with_context(|| format!("`{text}` is not a CANN range such as `>=8.1` or `>=8.1, <9`"))
    }
}

impl Display for CannRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bounds: Vec<String> = self.0.iter().map(|(operator, bound)| format!("{operator}{bound}")).collect();
        f.pad(&if bounds.is_empty() { "*".into() } else { bounds.join(", ") })
    }
}

crate::string_serde!(CannRange);

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_version(name: &str) -> CannVersion {
        name.parse().unwrap()
    }

    #[test]
    fn versions_sort_chronologically() {
        let names = [
            "8.0.RC3",
            "8.0.0",
            "8.2.RC1.alpha003",
            "8.2.RC1",
            "8.5.0",
            "8.10.0",
            "9.0.0-beta.1",
            "9.0.0-beta.2",
            "9.0.0",
        ];
        for pair in names.windows(2) {
            assert!(parse_version(pair[0]) < parse_version(pair[1]), "{pair:?}");
        }
    }

    #[test]
    fn range_bound_matches_whole_series() {
        let is_in_range = |range: &str, name| range.parse::<CannRange>().unwrap().contains(&parse_version(name));
        assert!(is_in_range(">=8.1", "8.1.RC1") && is_in_range("<=8.1", "8.1.rc1") && is_in_range("8.1", "8.1.RC1"));
        assert!(is_in_range(">=9", "9.0.0-beta.1") && is_in_range(">=8.1, <9", "8.5.0") && is_in_range("*", "8.0.0"));
        assert!(!is_in_range(">8.1", "8.1.RC1") && !is_in_range("<9", "9.0.0") && !is_in_range("8.1", "8.10.0"));
        assert!(!is_in_range(">=8.1", "8.0.0") && !is_in_range("!=8.5", "8.5.0"));
    }

    #[test]
    fn parse_rejects_invalid_range() {
        for text in ["", "latest", "8..1", "8.1/../x", ">=", "8.+1"] {
            assert!(text.parse::<CannRange>().is_err(), "{text}");
        }
    }
}
