//! Parses the Python literals in the cells of a TTK file.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const MAX_DEPTH: usize = 16;

/// Tuples become arrays. Infinity and NaN become the strings `inf`, `-inf` and `nan`, as in ATK's files.
pub fn parse_literal(text: &str) -> Result<Value> {
    let mut parser = LiteralParser { remainder: text };
    let value = parser.parse_value(0)?;
    ensure!(parser.remainder.trim().is_empty(), "unexpected `{}` after the value", parser.remainder.trim());
    Ok(value)
}

struct LiteralParser<'a> {
    remainder: &'a str,
}

impl LiteralParser<'_> {
    fn consume_token(&mut self, token: &str) -> bool {
        let remainder = self.remainder.trim_start().strip_prefix(token);
        self.remainder = remainder.unwrap_or(self.remainder);
        remainder.is_some()
    }

    fn expect_token(&mut self, token: &str) -> Result<()> {
        ensure!(self.consume_token(token), "expected `{token}` before `{}`", self.remainder.trim());
        Ok(())
    }

    /// Returns the items up to `closing_token`, and whether a comma follows the last one.
    fn parse_items<T>(
        &mut self,
        closing_token: &str,
        parse_item: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<(Vec<T>, bool)> {
        let mut items = Vec::new();
        while !self.consume_token(closing_token) {
            items.push(parse_item(self)?);
            if !self.consume_token(",") {
                return self.expect_token(closing_token).map(|()| (items, false));
            }
        }
        Ok((items, true))
    }

    fn parse_value(&mut self, depth: usize) -> Result<Value> {
        ensure!(depth <= MAX_DEPTH, "the value has more than {MAX_DEPTH} levels of nesting");
        let parse_item = |parser: &mut Self| parser.parse_value(depth + 1);
        if self.consume_token("(") {
            // As in Python, `(x)` is `x`.
            let (mut items, has_trailing_comma) = self.parse_items(")", parse_item)?;
            return Ok(if items.len() == 1 && !has_trailing_comma { items.remove(0) } else { items.into() });
        }
        if self.consume_token("[") {
            return Ok(self.parse_items("]", parse_item)?.0.into());
        }
        if self.consume_token("{") {
            let parse_entry = |parser: &mut Self| {
                let Value::String(key) = parse_item(parser)? else { bail!("a key must be a quoted string") };
                parser.expect_token(":")?;
                Ok((key, parse_item(parser)?))
            };
            return Ok(Value::Object(self.parse_items("}", parse_entry)?.0.into_iter().collect()));
        }
        if self.consume_token("float(") {
            let value = parse_item(self)?;
            self.expect_token(")")?;
            return value.as_str().map_or(Ok(value.clone()), parse_word);
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.consume_token(quote)) {
            let (text, remainder) = self.remainder.split_once(quote).context("a string has no closing quote")?;
            ensure!(!text.contains('\\'), "the string `{text}` has an escape sequence, which is not supported");
            self.remainder = remainder;
            return Ok(text.into());
        }
        let length = self.remainder.find([',', ':', ')', ']', '}']).unwrap_or(self.remainder.len());
        let word;
        (word, self.remainder) = self.remainder.split_at(length);
        parse_word(word.trim())
    }
}

fn parse_word(word: &str) -> Result<Value> {
    // Spreadsheets write `TRUE` and `FALSE`.
    Ok(match (word.to_lowercase().as_str(), word.parse::<i64>(), word.parse::<f64>()) {
        ("none", ..) => Value::Null,
        ("true", ..) => true.into(),
        ("false", ..) => false.into(),
        (_, Ok(integer), _) => integer.into(),
        (_, _, Ok(float)) if float.is_finite() => float.into(),
        (_, _, Ok(float)) => float.to_string().to_lowercase().into(),
        ("", ..) => bail!("a value is missing"),
        _ => bail!("`{word}` is not a Python literal"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn python_literals_are_parsed() {
        let text = "{'a': ((3,), (), (4), None), \"b\" : [-1e-2, TRUE, -inf, float('nan'),], 'c': 'x,y)'}";
        let expected = json!({ "a": [[3], [], 4, null], "b": [-0.01, true, "-inf", "nan"], "c": "x,y)" });
        assert_eq!(parse_literal(text).unwrap(), expected);
    }

    #[test]
    fn malformed_literals_are_refused() {
        for text in ["", "(1, 2", "(1 2)", "(,)", "'a", "{1: 2}", "2*3", "（1，2）", "(1,))", &"(".repeat(100_000)] {
            assert!(parse_literal(text).is_err(), "{text}");
        }
    }
}
