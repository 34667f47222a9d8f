//! A vendor's `version.info`, and the toolkit's range that it is checked against.

use std::fmt::Display;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VersionInfo {
    /// The version that the graph engine checks against the toolkit's range.
    pub compiler_version: Option<String>,
    /// The other lines, which CANN ignores.
    pub extra_fields: Vec<(String, String)>,
}

impl VersionInfo {
    /// As in the graph engine, the first compiler version line takes precedence. Whitespace and letter case are
    /// ignored.
    pub fn parse(bytes: impl AsRef<[u8]>) -> Self {
        let mut info = Self::default();
        let text = String::from_utf8_lossy(bytes.as_ref());
        for (key, value) in
            text.trim_start_matches('\u{feff}').split(['\n', '\r']).filter_map(|line| line.split_once('='))
        {
            let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
            if key.to_lowercase().ends_with("compiler_version") {
                info.compiler_version.get_or_insert(value);
            } else {
                info.extra_fields.push((key, value));
            }
        }
        info
    }

    pub fn get_field(&self, key: &str) -> Option<&str> {
        self.extra_fields.iter().find(|field| field.0.eq_ignore_ascii_case(key)).map(|field| field.1.as_str())
    }

    pub fn is_flag_set(&self, key: &str) -> bool {
        self.get_field(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

impl Display for VersionInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(version) = &self.compiler_version {
            writeln!(f, "custom_opp_compiler_version={version}")?;
        }
        self.extra_fields.iter().try_for_each(|(key, value)| writeln!(f, "{key}={value}"))
    }
}

/// The first two fields of a version, which are all that the graph engine compares.
pub fn parse_series(version: &str) -> Option<(u32, u32)> {
    let parse_number = |field: &str| field.parse().ok().filter(|_| field.len() <= 4 && !field.starts_with('+'));
    let mut fields = version.trim().split('.');
    Some((parse_number(fields.next()?)?, parse_number(fields.next()?)?))
}

/// Whether the graph engine loads a vendor with this compiler version, given `required_opp_abi_version`.
///
/// Older engines join the two fields' digits and newer ones read them as a decimal; both must agree.
pub fn is_abi_compatible(range: &str, compiler_version: &str) -> bool {
    let Some(allowed_intervals) = parse_intervals(range) else { return false };
    let format_encodings = |(major, minor): (u32, u32)| [format!("{major}{minor}"), format!("{major}{minor:0<5}")];
    let is_at_most = |a, b| {
        format_encodings(a).iter().zip(format_encodings(b)).all(|(a, b)| a.parse::<u64>().ok() <= b.parse().ok())
    };
    let is_allowed =
        |version| allowed_intervals.iter().any(|(low, high)| is_at_most(*low, version) && is_at_most(version, *high));
    allowed_intervals.is_empty()
        || compiler_version.split(',').all(|version| parse_series(version).is_some_and(is_allowed))
}

type SeriesInterval = ((u32, u32), (u32, u32));

/// Parses a list such as `">=6.3, <=7.7, 8.1"` into closed intervals. A single version is an interval of one.
fn parse_intervals(range: &str) -> Option<Vec<SeriesInterval>> {
    let mut items = range.split([',', '"']).map(str::trim).filter(|item| !item.is_empty());
    let mut intervals = Vec::new();
    while let Some(item) = items.next() {
        intervals.push(match item.strip_prefix(">=") {
            Some(low) => (parse_series(low)?, parse_series(items.next()?.strip_prefix("<=")?)?),
            None => (parse_series(item)?, parse_series(item)?),
        });
    }
    Some(intervals)
}
