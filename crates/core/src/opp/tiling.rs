//! Parses the layout of tiling structs from C++ source. Host and kernel must use an identical layout.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;

/// Each struct's fields in order, such as `uint32_t rows` or `uint16_t shape[8]`.
pub type TilingLayouts = BTreeMap<String, Vec<String>>;

fn compile_pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static COMMENT_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"(?s)//[^\n]*|/\*.*?\*/"));
static MACRO_FIELD_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"TILING_DATA_FIELD_DEF\w*\s*\(([^;\n]*)\)"));
static STRUCT_HEADER_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"^(?:struct|class)\s+(?:alignas\s*\(\w+\)\s*)?(\w+)\s*(?::[^{;]*)?\{"));

pub fn strip_comments(source: &str) -> String {
    COMMENT_PATTERN.replace_all(source, " ").into_owned()
}

/// Finds `BEGIN_TILING_DATA_DEF` blocks, structs with `Tiling` in their name, and the struct types of their fields.
pub fn parse_tiling_layouts<'a>(sources: impl IntoIterator<Item = &'a str>) -> TilingLayouts {
    let (mut layouts, mut other_structs) = (TilingLayouts::new(), TilingLayouts::new());
    for source in sources {
        let text = strip_comments(source);
        layouts.extend(text.split("BEGIN_TILING_DATA_DEF").skip(1).filter_map(parse_macro_struct));
        for (start, _) in text.match_indices("struct").chain(text.match_indices("class")) {
            if let Some((name, fields)) = parse_plain_struct(&text[start..]) {
                let destination =
                    if name.to_lowercase().contains("tiling") { &mut layouts } else { &mut other_structs };
                destination.insert(name, fields);
            }
        }
    }
    let mut pending_fields: Vec<String> = layouts.values().flatten().cloned().collect();
    while let Some(field) = pending_fields.pop() {
        let type_name = field.split(' ').next().and_then(|type_name| type_name.rsplit("::").next()).unwrap_or_default();
        if let Some((name, fields)) = other_structs.remove_entry(type_name) {
            pending_fields.extend(fields.iter().cloned());
            layouts.insert(name, fields);
        }
    }
    layouts
}

/// `text` follows `BEGIN_TILING_DATA_DEF`.
fn parse_macro_struct(text: &str) -> Option<(String, Vec<String>)> {
    let (name, remainder) = text.trim_start().strip_prefix('(')?.split_once(')')?;
    let (body, _) = remainder.split_once("END_TILING_DATA_DEF")?;
    let parse_field = |statement: &str| match MACRO_FIELD_PATTERN.captures(statement)?[1]
        .split(',')
        .map(str::trim)
        .collect::<Vec<_>>()[..]
    {
        [type_name, name] => Some(format!("{type_name} {name}")),
        [type_name, length, name] => Some(format!("{type_name} {name}[{length}]")),
        _ => None,
    };
    Some((name.trim().to_owned(), body.split([';', '\n']).filter_map(parse_field).collect()))
}

/// `text` starts at `struct` or `class`.
fn parse_plain_struct(text: &str) -> Option<(String, Vec<String>)> {
    let header = STRUCT_HEADER_PATTERN.captures(&text[..=text.find(['{', ';'])?])?;
    let (mut depth, mut top_level_text) = (1, String::new());
    for character in text[header[0].len()..].chars() {
        match character {
            '{' => depth += 1,
            '}' if depth == 1 => break,
            '}' => {
                depth -= 1;
                top_level_text.push(';');
            }
            _ if depth == 1 => top_level_text.push(character),
            _ => {}
        }
    }
    let fields: Vec<String> = top_level_text.split(';').filter_map(parse_data_member).collect();
    (!fields.is_empty()).then(|| (header[1].to_owned(), fields))
}

fn parse_data_member(statement: &str) -> Option<String> {
    let statement =
        ["public:", "private:", "protected:"].iter().fold(statement.to_owned(), |s, label| s.replace(label, ""));
    let code: Vec<&str> = statement.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let code = code.join(" ");
    let words: Vec<&str> = code.split('=').next()?.split_whitespace().collect();
    let non_data_keywords =
        ["static", "constexpr", "using", "typedef", "friend", "template", "enum", "struct", "class"];
    let is_data = words.len() >= 2 && !words.iter().any(|word| word.contains('(') || non_data_keywords.contains(word));
    is_data.then(|| words.join(" "))
}
