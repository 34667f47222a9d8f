//! Reads a repository's shell scripts: the operator lists of `build_aclnn.sh`, and the vendor of `build.sh`.

use indexmap::IndexMap;
use regex_lite::Regex;

/// The CANN range that the script requires, if any, by SoC and then by operator directory.
pub type ShippedOperatorLists = IndexMap<String, IndexMap<String, Option<String>>>;

pub const BUILD_SCRIPT: &str = "build_aclnn.sh";

const MAX_ASSIGNMENT_DEPTH: usize = 8;

/// Parses `script`. Each operator list applies to the SoC of the next `SOC_ARG=` assignment.
pub(crate) fn parse_shipped_lists(script: &str) -> ShippedOperatorLists {
    let code: Vec<&str> = script.lines().map(|line| line.split('#').next().unwrap_or_default()).collect();
    let statement =
        r#"-ge\s+(\d+)|CUSTOM_OPS(?:_ARRAY)?(\+?)=(\([^)$]*\)|"[^"$]*")|SOC_ARG="?(\w+)|\n\s*(?:fi|else)\b"#;
    let statement = Regex::new(statement).expect("the pattern is valid");
    let mut shipped_lists = ShippedOperatorLists::new();
    let (mut operators, mut range) = (IndexMap::new(), None);
    for captures in statement.captures_iter(&code.join("\n")) {
        if let Some(names) = captures.get(3) {
            if captures[2].is_empty() {
                operators.clear();
            }
            let names = names.as_str().split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
            operators.extend(names.filter(|name| !name.is_empty()).map(|name| (name.to_owned(), range.clone())));
        } else if let Some(soc) = captures.get(4) {
            shipped_lists.insert(soc.as_str().to_owned(), std::mem::take(&mut operators));
        } else {
            range = captures.get(1).map(|major| format!(">={}", major.as_str()));
        }
    }
    shipped_lists.retain(|_, operators| !operators.is_empty());
    shipped_lists
}

/// Returns the value that `script` passes as `-DVENDOR_NAME`, following only its unindented assignments.
pub(crate) fn find_default_vendor(script: &str) -> Option<String> {
    let mut value = script.split_once("-DVENDOR_NAME=")?.1.split_whitespace().next()?;
    for _ in 0..MAX_ASSIGNMENT_DEPTH {
        value = value.trim_matches(['"', '\'', '\\']);
        let Some(name) = value.strip_prefix('$') else {
            return crate::workspace::validate_identifier(value).ok().map(|()| value.into());
        };
        let prefix = format!("{}=", name.trim_matches(['{', '}']));
        value = script.lines().rev().find_map(|line| line.strip_prefix(&prefix))?.trim();
    }
    None
}
