//! The words and values of an INI line, which Ansible reads with Python's `shlex` and `ast.literal_eval`.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;

use super::variables;

/// Splits a host's line into words, without its comment.
pub(crate) fn split_words(line: &str) -> Result<Vec<String>> {
    static BEFORE_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?:[^#'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*#"#).expect("the regular expression is valid")
    });
    if let Some(comment_match) = line.contains('#').then(|| BEFORE_COMMENT.find(line)).flatten() {
        ensure!(
            line[..comment_match.end() - 1].ends_with([' ', '\t']),
            "Ansible would start a comment at the `#` inside a word; put a space before it, or quote the value"
        );
    }
    shlex::split(line).context("a quote is not closed")
}

/// Parses `value` as Ansible does. A line of a `[GROUP:vars]` section still has its comment.
pub(crate) fn parse_value(key: &str, value: &str, may_have_comment: bool) -> Result<String> {
    let is_significant = variables::is_significant(key);
    let bare_value = strip_comment(value);
    let parsed_value = if value.starts_with(['\'', '"']) {
        let literal = parse_string_literal(value);
        ensure!(
            literal.is_some() || !is_significant,
            "`{key}` starts with a quote, but is not one quoted string with only quotes and backslashes escaped"
        );
        literal.unwrap_or_else(|| value.into())
    } else if bare_value.parse::<i64>().is_ok() || ["True", "False"].contains(&bare_value) {
        bare_value.into()
    } else if is_significant && bare_value == "None" {
        bail!("`{key}=None` is Python's null value; remove the variable");
    } else {
        ensure!(
            !is_significant
                || !may_have_comment
                || ![" #", "\t#", " ;", "\t;"].iter().any(|comment_marker| value.contains(comment_marker)),
            "Ansible would take the comment as part of `{key}`; move it to a line of its own, or quote the value"
        );
        value.into()
    };
    variables::validate_length(key, &parsed_value)?;
    if is_significant {
        require_utf8(&parsed_value, &format!("the value of `{key}`"))?;
    }
    Ok(parsed_value)
}

/// The content of one Python string literal, which a comment may follow.
fn parse_string_literal(value: &str) -> Option<String> {
    let mut characters = value.chars();
    let quote = characters.next()?;
    let mut content = String::new();
    loop {
        match characters.next()? {
            '\\' => content.push(characters.next().filter(|escaped| "\\'\"".contains(*escaped))?),
            character if character == quote => return strip_comment(characters.as_str()).is_empty().then_some(content),
            character => content.push(character),
        }
    }
}

pub(crate) fn strip_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or(line).trim_end()
}

/// Rejects `text` if lossy decoding replaced some of its bytes.
pub(crate) fn require_utf8(text: &str, description: &str) -> Result<()> {
    ensure!(!text.contains(char::REPLACEMENT_CHARACTER), "{description} is not UTF-8 text; save it as UTF-8");
    Ok(())
}
