//! Splits a CMake file into commands and blocks.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex_lite::{Captures, Regex};

#[derive(Debug, Clone)]
pub struct CmakeCommand {
    /// In lower case.
    pub name: String,
    /// The text of each argument, and whether it is quoted.
    pub args: Vec<(String, bool)>,
    pub line: usize,
}

/// How many commands the first one spans: up to its `end...`, if it opens a block.
pub(crate) fn count_statement_commands(commands: &[CmakeCommand]) -> usize {
    const BLOCK_COMMANDS: [&str; 5] = ["if", "foreach", "while", "function", "macro"];
    let mut depth = 0;
    for (index, CmakeCommand { name, .. }) in commands.iter().enumerate() {
        depth += i32::from(BLOCK_COMMANDS.contains(&name.as_str()));
        depth -= i32::from(name.strip_prefix("end").is_some_and(|name| BLOCK_COMMANDS.contains(&name)));
        if depth <= 0 {
            return index + 1;
        }
    }
    commands.len()
}

pub(crate) fn parse_commands(text: &str) -> Result<Vec<CmakeCommand>> {
    let mut commands: Vec<CmakeCommand> = Vec::new();
    let (mut depth, mut line, mut previous_offset) = (0, 1, 0);
    for (offset, token_text) in iter_tokens(text).filter(|(_, token_text)| !token_text.starts_with('#')) {
        line += text[previous_offset..offset].matches('\n').count();
        previous_offset = offset;
        let previous_depth = depth;
        depth += i32::from(token_text == "(") - i32::from(token_text == ")");
        match commands.last_mut() {
            _ if depth < 0 => bail!("line {line} closes a parenthesis that is not open"),
            _ if previous_depth == 0 && depth == 0 => {
                commands.push(CmakeCommand { name: token_text.to_lowercase(), args: vec![], line })
            }
            Some(command) if previous_depth > 0 && strip_brackets(token_text).is_some() => {
                command.args.extend(strip_brackets(token_text).map(|text| (text.to_owned(), true)));
            }
            Some(command) if previous_depth > 0 && depth > 0 => {
                let quoted_text = token_text.strip_prefix('"').and_then(|token_text| token_text.strip_suffix('"'));
                command.args.push((unescape_argument(quoted_text.unwrap_or(token_text)), quoted_text.is_some()));
            }
            _ => {}
        }
    }
    if depth > 0 {
        bail!("the command on line {} has no closing parenthesis", commands.last().map_or(1, |command| command.line));
    }
    Ok(commands)
}

/// Yields the offset and text of each parenthesis, comment, name and argument.
fn iter_tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let remainder = text[offset..].trim_start();
        let length = match remainder.as_bytes().first()? {
            b'(' | b')' => 1,
            b'#' => measure_brackets(&remainder[1..])
                .map_or_else(|| remainder.find('\n').unwrap_or(remainder.len()), |length| length + 1),
            _ => measure_brackets(remainder).unwrap_or_else(|| measure_argument(remainder)),
        };
        let start = text.len() - remainder.len();
        offset = start + length;
        Some((start, &remainder[..length]))
    })
}

/// The length of the quoted or unquoted argument at the start of `text`. An unquoted one may have quoted parts.
fn measure_argument(text: &str) -> usize {
    let (mut is_quoted, mut is_escaped) = (false, false);
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' if is_quoted && text.starts_with('"') => return offset + 1,
            b'"' => is_quoted = !is_quoted,
            b'(' | b')' | b'#' | b' ' | b'\t' | b'\r' | b'\n' if !is_quoted => return offset,
            _ => {}
        }
    }
    text.len()
}

/// The length of the `[[` or `[=[` at the start of `text`.
fn measure_opening_bracket(text: &str) -> Option<usize> {
    Some(text.len() - text.strip_prefix('[')?.trim_start_matches('=').strip_prefix('[')?.len())
}

/// The length of the bracket argument at the start of `text`.
fn measure_brackets(text: &str) -> Option<usize> {
    let length = measure_opening_bracket(text)?;
    Some(text[length..].find(&text[..length].replace('[', "]"))? + 2 * length)
}

/// The text of a bracket argument, such as `[=[text]=]`.
fn strip_brackets(token_text: &str) -> Option<&str> {
    let length = measure_opening_bracket(token_text)?;
    Some(&token_text[length..measure_brackets(token_text)? - length])
}

/// Leaves `\;` and `\${`, which concern lists and variables.
fn unescape_argument(token_text: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)\\(\$\{|\r\n|.)").expect("the pattern is valid"));
    if !token_text.contains('\\') {
        return token_text.into();
    }
    let decode_escape = |escape: &Captures| match &escape[1] {
        ";" | "${" => escape[0].to_owned(),
        "\n" | "\r\n" => String::new(),
        "n" => "\n".into(),
        "r" => "\r".into(),
        "t" => "\t".into(),
        character => character.into(),
    };
    ESCAPE.replace_all(token_text, decode_escape).into_owned()
}
