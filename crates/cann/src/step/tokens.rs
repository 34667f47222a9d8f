//! Splits preprocessed C++ into tokens.

use std::ops::Range;

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// Iterates over the words, numbers, quoted literals, `::` and other single characters from `offset` on.
pub(super) fn iter_tokens(code: &[u8], mut offset: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = code.len() - code.get(offset..)?.trim_ascii_start().len();
        let first_byte = *code.get(start)?;
        offset = start + 1;
        if first_byte == b'"' || first_byte == b'\'' {
            while *code.get(offset)? != first_byte {
                offset += 1 + usize::from(code[offset] == b'\\');
            }
            offset += 1;
        } else if is_word_byte(first_byte) {
            let continues_token = |byte: &&u8| is_word_byte(**byte) || first_byte.is_ascii_digit() && **byte == b'\'';
            offset += code[offset..].iter().take_while(continues_token).count();
        } else if code[start..].starts_with(b"::") {
            offset += 1;
        }
        Some(start..offset)
    })
}

/// Whether the token `text`, after the token `previous_text`, may be the start of a lambda.
pub(super) fn may_start_lambda(previous_text: &[u8], text: &[u8]) -> bool {
    let follows_name = previous_text.first().copied().is_some_and(is_word_byte) && previous_text != b"return";
    text == b"[" && !follows_name && previous_text != b"]"
}

/// Whether `code` may define a lambda or another type without a name.
pub(super) fn may_define_unnamed_type(code: &[u8]) -> bool {
    let tokens = Vec::from_iter(iter_tokens(code, 0).map(|token| &code[token]));
    tokens.windows(3).any(|window| {
        let is_attribute = window[0] == b"[" || window[2] == b"[";
        let is_unnamed = matches!(window[0], b"class" | b"enum" | b"struct" | b"union")
            && matches!(window[1], b"{" | b":" | b"[" | b"alignas" | b"__attribute__");
        is_unnamed || may_start_lambda(window[0], window[1]) && !is_attribute
    })
}
