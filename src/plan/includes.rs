//! Finds the headers that a C++ file includes, regardless of conditional compilation.

use std::collections::BTreeSet;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeaderName {
    Quoted(String),
    Angled(String),
}

impl HeaderName {
    pub fn name(&self) -> &str {
        let (Self::Quoted(name) | Self::Angled(name)) = self;
        name
    }
}

/// The operators that test whether a file exists.
pub(crate) const PROBE_OPERATORS: [&str; 3] = ["__has_include", "__has_include_next", "__has_embed"];
const INCLUDE_KEYWORDS: [&str; 4] = ["include", "include_next", "import", "embed"];
const HEADER_EXTENSIONS: [&str; 7] = [".h", ".hpp", ".hh", ".hxx", ".inc", ".inl", ".ipp"];

#[derive(Debug, PartialEq, Eq)]
pub enum DirectiveKind {
    HeaderName,
    Condition,
    Define,
}

pub struct PreprocessorDirective {
    pub kind: DirectiveKind,
    /// The text after the keyword, without line splices and comments.
    pub text: String,
}

#[derive(Debug, Default)]
pub struct IncludeScan {
    /// The literal operands of includes and probes, and macro bodies that are a header name.
    pub includes: Vec<HeaderName>,
    /// Whether an include or probe depends on macros, which [`super::macro_includes`] resolves.
    pub has_macro_operand: bool,
}

pub(crate) fn scan_includes(bytes: &[u8]) -> IncludeScan {
    let mut scan = IncludeScan::default();
    for PreprocessorDirective { kind, text } in parse_directives(bytes) {
        if kind == DirectiveKind::HeaderName {
            let include = parse_header_name(&text);
            scan.has_macro_operand |= include.is_none();
            scan.includes.extend(include);
            continue;
        }
        if kind == DirectiveKind::Define && text.ends_with(['"', '>']) {
            let is_header =
                |include: &HeaderName| HEADER_EXTENSIONS.iter().any(|extension| include.name().ends_with(extension));
            scan.includes.extend(find_header_names(&text).filter(is_header));
        }
        if !text.contains("__has_") {
            continue;
        }
        for (offset, operator) in find_identifiers(&text).filter(|(_, name)| PROBE_OPERATORS.contains(name)) {
            if !text[..offset].trim_end_matches([' ', '\t', '(']).ends_with("defined") {
                let operand = text[offset + operator.len()..].trim_start().strip_prefix('(');
                let include = operand.and_then(parse_header_name);
                scan.has_macro_operand |= include.is_none() || kind == DirectiveKind::Define;
                scan.includes.extend(include);
            }
        }
    }
    scan
}

/// The directives of a file. It may also return some that are in block comments or string literals.
pub(crate) fn parse_directives(bytes: &[u8]) -> impl Iterator<Item = PreprocessorDirective> {
    let digraphs = memchr::memmem::find_iter(bytes, b"%:").map(|offset| offset + 1);
    memchr::memchr_iter(b'#', bytes).chain(digraphs).filter_map(|offset| {
        let line_start = memchr::memrchr2(b'\n', b'\r', &bytes[..offset]).map_or(0, |index| index + 1);
        let prefix = bytes[line_start..offset].trim_ascii();
        let prefix = prefix.strip_suffix(b"%").unwrap_or(prefix).trim_ascii();
        if !(prefix.is_empty() || prefix.ends_with(b"*/") || prefix == "\u{feff}".as_bytes()) {
            return None;
        }
        let line = read_logical_line(&bytes[offset + 1..]);
        let line = line.trim();
        let (keyword, text) =
            line.split_at(line.find(|character| !is_identifier_char(character)).unwrap_or(line.len()));
        let kind = match keyword {
            "if" | "elif" => DirectiveKind::Condition,
            "define" => DirectiveKind::Define,
            _ if INCLUDE_KEYWORDS.contains(&keyword) => DirectiveKind::HeaderName,
            _ => return None,
        };
        Some(PreprocessorDirective { kind, text: text.trim_start().into() })
    })
}

/// The first line of `bytes`, with splices removed and each comment replaced by a space.
fn read_logical_line(mut bytes: &[u8]) -> String {
    let mut spliced_bytes = std::iter::from_fn(|| {
        loop {
            let (&byte, remainder) = bytes.split_first()?;
            bytes = remainder;
            if byte != b'\\' {
                return Some(byte);
            }
            match &remainder[remainder.iter().take_while(|byte| b" \t".contains(byte)).count()..] {
                [b'\r', b'\n', next_line @ ..] | [b'\n' | b'\r', next_line @ ..] => bytes = next_line,
                _ => return Some(byte),
            }
        }
    })
    .peekable();
    let (mut line, mut terminator) = (Vec::new(), None);
    while let Some(byte) = spliced_bytes.next().filter(|byte| !b"\r\n".contains(byte)) {
        match (terminator, byte, spliced_bytes.peek().copied()) {
            (None, b'/', Some(b'/')) => break,
            (None, b'/', Some(b'*')) => {
                spliced_bytes.next();
                while spliced_bytes.next().is_some_and(|byte| byte != b'*' || spliced_bytes.next_if_eq(&b'/').is_none())
                {
                }
                line.push(b' ');
                continue;
            }
            (Some(b'"'), b'\\', Some(b'"' | b'\\')) => {
                line.extend([byte].into_iter().chain(spliced_bytes.next()));
                continue;
            }
            (None, b'"', _) => terminator = Some(b'"'),
            // `//` in `<a//b.h>` starts no comment.
            (None, b'<', _) if line.trim_ascii_end().ends_with(b"include") => terminator = Some(b'>'),
            (Some(expected), _, _) if byte == expected => terminator = None,
            _ => {}
        }
        line.push(byte);
    }
    String::from_utf8_lossy(&line).into_owned()
}

/// The header name at the start of `text`.
pub(crate) fn parse_header_name(text: &str) -> Option<HeaderName> {
    let text = text.trim_start();
    match text.strip_prefix('"') {
        Some(remainder) => Some(HeaderName::Quoted(remainder.split_once('"')?.0.into())),
        None => Some(HeaderName::Angled(text.strip_prefix('<')?.split_once('>')?.0.into())),
    }
}

/// Every part of `text` that has the syntax of a header name.
pub(crate) fn find_header_names(text: &str) -> impl Iterator<Item = HeaderName> {
    text.match_indices(['"', '<']).filter_map(|(offset, _)| parse_header_name(&text[offset..]))
}

/// The identifiers and numbers in `text`, each with its byte offset.
pub(crate) fn find_identifiers(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = text.split(|character| !is_identifier_char(character)).filter(|word| !word.is_empty());
    words.map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

fn is_identifier_char(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '$'
}

/// The directives that are equivalent to the `-D`, `-include` and `-imacros` items of normalized `options`.
pub(crate) fn render_directives(options: &[String]) -> String {
    let defines = options.iter().filter_map(|option| option.strip_prefix("-D"));
    let defines = defines.map(|define| format!("#define {}\n", define.replacen('=', " ", 1)));
    let forced_includes: BTreeSet<&str> = crate::workspace::options::list_forced_includes(options).collect();
    defines.chain(forced_includes.into_iter().map(|path| format!("#include \"{path}\"\n"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scan_includes_finds_all_literal_header_names() {
        let text = "\u{feff}#include \"a.h\"\r\n#if 0\n  #  include<b//c.h> // \"no.h\"\n#endif\n\
                    #if defined(__has_include) && __has_include(\"d.h\") && \\\r\n __has_include (<e>)\n\
                    #define F \"f.h\" // comment\n#define TEXT \"words\"\n// #include \"no.h\"\n\
                    /* a */ # /* b\n */ inc\\\nlude /* \"no.h\" */ \"g.h\"\n%:import \"h.h\"";
        let scan = scan_includes(text.as_bytes());
        let names: Vec<&str> = scan.includes.iter().map(HeaderName::name).collect();
        assert_eq!(names, ["a.h", "b//c.h", "d.h", "e", "f.h", "g.h", "h.h"]);
        assert!(!scan.has_macro_operand);
    }
}
