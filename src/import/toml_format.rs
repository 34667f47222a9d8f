//! Formats TOML with one tensor per line and long lists wrapped.

use toml::{Table, Value};

pub(crate) fn format_toml(table: &Table) -> String {
    format_section("", table).trim_start().to_owned()
}

/// Formats one `key = value` statement, with its line ending.
pub(crate) fn format_entry(key: &str, value: &Value) -> String {
    format!("{} = {}\n", format_key(key), format_wrapped_value(key, value))
}

fn format_key(key: &str) -> String {
    if key.contains('.') { Value::from(key).to_string() } else { key.to_owned() }
}

fn format_section(path: &str, table: &Table) -> String {
    let (mut lines, mut sections) = (String::new(), String::new());
    for (name, value) in table {
        match value {
            Value::Table(nested_table) => {
                sections +=
                    &format_section(format!("{path}.{}", format_key(name)).trim_start_matches('.'), nested_table)
            }
            _ => lines += &format_entry(name, value),
        }
    }
    // An empty `[config]` means that the definition sets no flag.
    let needs_header = !path.is_empty() && (!lines.is_empty() || path.ends_with("config"));
    if needs_header { format!("\n[{path}]\n{lines}{sections}") } else { lines + &sections }
}

fn format_wrapped_value(key: &str, value: &Value) -> String {
    const MAX_LINE_WIDTH: usize = 116;
    let line = value.to_string();
    let Some(items) = value.as_array() else { return line };
    let has_tables = items.len() > 1 && items[0].is_table();
    if !has_tables && key.len() + line.len() < MAX_LINE_WIDTH {
        return line;
    }
    let mut lines: Vec<String> = Vec::new();
    for item in items.iter().map(|item| format!(" {item},")) {
        match lines.last_mut() {
            Some(last_line) if !has_tables && last_line.len() + item.len() < MAX_LINE_WIDTH => *last_line += &item,
            _ => lines.push(format!(" {item}")),
        }
    }
    format!("[\n{}\n]", lines.join("\n"))
}
