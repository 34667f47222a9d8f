//! C++ source text.

/// Returns a C++ string literal with exactly the bytes of `text`.
pub fn quote_string(text: &str) -> String {
    let escape_byte = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape_byte).collect::<String>())
}
