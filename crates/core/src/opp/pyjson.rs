//! Formats JSON exactly as Python's `json.dumps` does. CANN hashes that text, so it must be byte-identical.

use std::fmt::Write;

use serde_json::Value;

/// `json.dumps(value, indent=indent)`.
pub(crate) fn format_indented(value: &Value, indent: usize) -> String {
    format_json(value, indent, ": ")
}

/// `json.dumps(value, indent=indent, separators=(",", colon))`; an indent of 0 gives one line.
pub(crate) fn format_json(value: &Value, indent: usize, colon: &'static str) -> String {
    let mut writer = PythonJsonWriter { text: String::new(), indent, colon };
    writer.write_value(value, 0);
    writer.text
}

struct PythonJsonWriter {
    text: String,
    indent: usize,
    colon: &'static str,
}

impl PythonJsonWriter {
    fn write_value(&mut self, value: &Value, depth: usize) {
        match value {
            Value::Array(items) => self.write_container(['[', ']'], items.iter().map(|item| (None, item)), depth),
            Value::Object(members) => {
                self.write_container(['{', '}'], members.iter().map(|(k, v)| (Some(k), v)), depth)
            }
            Value::String(text) => self.write_string(text),
            Value::Number(number) if number.is_f64() => {
                self.text += &format_c_exponent(&format!("{:?}", number.as_f64().unwrap_or_default()));
            }
            other => self.text += &other.to_string(),
        }
    }

    fn write_container<'a>(
        &mut self,
        brackets: [char; 2],
        items: impl Iterator<Item = (Option<&'a String>, &'a Value)>,
        depth: usize,
    ) {
        self.text.push(brackets[0]);
        let mut is_empty = true;
        for (key, item) in items {
            if !std::mem::take(&mut is_empty) {
                self.text.push(',');
            }
            self.write_newline(depth + 1);
            if let Some(key) = key {
                self.write_string(key);
                self.text += self.colon;
            }
            self.write_value(item, depth + 1);
        }
        if !is_empty {
            self.write_newline(depth);
        }
        self.text.push(brackets[1]);
    }

    fn write_newline(&mut self, depth: usize) {
        if self.indent > 0 {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n(' ', depth * self.indent));
        }
    }

    fn write_string(&mut self, text: &str) {
        for unit in Value::from(text).to_string().encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte) if byte < 0x7f => self.text.push(char::from(byte)),
                _ => write!(self.text, "\\u{unit:04x}").expect("writing to a `String` cannot fail"),
            }
        }
    }
}

/// Formats the exponent of `number`, if any, with a sign and at least two digits.
pub(crate) fn format_c_exponent(number: &str) -> String {
    match number.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => number.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn output_matches_python_json_dumps() {
        let value = serde_json::json!([1e-6, 0.0001, 1e16, 2.0, -3, "é\u{7f}😀\n", {}, []]);
        assert_eq!(
            super::format_json(&value, 0, ":"),
            r#"[1e-06,0.0001,1e+16,2.0,-3,"\u00e9\u007f\ud83d\ude00\n",{},[]]"#
        );
    }
}
