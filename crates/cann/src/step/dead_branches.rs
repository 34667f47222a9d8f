//! Removes the `TILING_KEY_IS` branches of other tiling keys from a kernel's preprocessed text.
//!
//! The result is only hashed, never compiled. The compiler folds such a condition and emits no code for its branch.

use std::ops::Range;

use memchr::memmem;

use super::tokens::{iter_tokens, may_start_lambda};

/// Tokens that can give a branch an effect although it never runs: data, jump targets, types and assembly.
const UNSAFE_TOKENS: &str = "# : __asm __asm__ __label__ asm class enum extern static struct thread_local union";

/// Returns `code` without the branches that are dead when `TILING_KEY_VAR` is the literal `tiling_key`, or `None` if
/// it has none. `code` must have no comments and no raw strings. A line break replaces each branch.
pub(super) fn remove_dead_branches(code: &[u8], tiling_key: &str) -> Option<Vec<u8>> {
    let (mut live_code, mut copied_length) = (Vec::new(), 0);
    let key_value = parse_decimal(tiling_key.as_bytes())?;
    for offset in memmem::find_iter(code, &format!("({tiling_key} == (")) {
        let line_start = memchr::memrchr(b'\n', &code[..offset]).map_or(0, |index| index + 1);
        let Some(branch) = (offset >= copied_length).then(|| parse_branch(code, line_start, offset)).flatten() else {
            continue;
        };
        if branch.tiling_key == key_value || branch.range.start < copied_length {
            continue;
        }
        let preceding_length = live_code.len();
        live_code.extend_from_slice(&code[copied_length..branch.range.start]);
        let preceding_code = live_code.trim_ascii_end();
        let mut following_tokens = iter_tokens(code, branch.range.end);
        if let Some(else_token) = following_tokens.next().filter(|token| code[token.clone()] == *b"else") {
            // `if (dead) {...} else S` is `S`.
            copied_length = else_token.end;
        } else if let Some(code_before_else) = preceding_code.strip_suffix(b"else") {
            live_code.truncate(code_before_else.len());
            copied_length = branch.range.end;
        } else if matches!(preceding_code.last(), Some(b';' | b'{' | b'}')) {
            copied_length = branch.range.end;
        } else {
            live_code.truncate(preceding_length);
            continue;
        }
        live_code.push(b'\n');
    }
    (copied_length > 0).then(|| [&live_code, &code[copied_length..]].concat())
}

/// `if ((<this compile's key> == (<tiling_key>))) { ... }`
struct KeyBranch {
    range: Range<usize>,
    tiling_key: u64,
}

/// Parses the statement whose comparison starts at `offset`, in the line that starts at `line_start`.
fn parse_branch(code: &[u8], line_start: usize, offset: usize) -> Option<KeyBranch> {
    let get_text = |token: &Range<usize>| &code[token.clone()];
    // If `offset` is in a string literal, that literal is the last of these tokens.
    let preceding_tokens = Vec::from_iter(iter_tokens(code, line_start).take_while(|token| token.start < offset));
    let [.., keyword, parenthesis] = &preceding_tokens[..] else { return None };
    let mut tokens = iter_tokens(code, offset);
    let condition = Vec::from_iter(tokens.by_ref().take(10).map(|token| get_text(&token)));
    let ([b"if", b"("], [b"(", _, b"=", b"=", b"(", literal, b")", b")", b")", b"{"]) =
        ([get_text(keyword), get_text(parenthesis)], &condition[..])
    else {
        return None;
    };
    let (tiling_key, mut depth, mut previous_text) = (parse_decimal(literal)?, 1, &b"{"[..]);
    for token in tokens {
        let text = get_text(&token);
        let is_lambda = may_start_lambda(previous_text, text);
        // A returned expression can determine the function's return type.
        let is_returned_value = previous_text == b"return" && text != b";";
        if is_lambda || is_returned_value || UNSAFE_TOKENS.split(' ').any(|name| name.as_bytes() == text) {
            return None;
        }
        depth += i32::from(text == b"{") - i32::from(text == b"}");
        if depth == 0 {
            return Some(KeyBranch { range: keyword.start..token.end, tiling_key });
        }
        previous_text = text;
    }
    None
}

/// Parses a decimal literal such as `12` or `12UL`.
fn parse_decimal(literal: &[u8]) -> Option<u64> {
    let digits = str::from_utf8(literal).ok()?.trim_end_matches(['u', 'U', 'l', 'L']);
    digits.parse().ok().filter(|value: &u64| value.to_string() == digits)
}
