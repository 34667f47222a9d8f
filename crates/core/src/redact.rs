//! Removes passwords and signed queries from URLs before they are printed or stored.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex_lite::{Captures, Regex};
use url::Url;

const PLACEHOLDER: &str = "<redacted URL>";

/// A URL with a login or a query, with a well-formed or a mistyped scheme; or `user:password@host` with no scheme.
static SECRET_URL: LazyLock<Regex> = LazyLock::new(|| {
    let with_scheme = r"[A-Za-z][\w+.-]*(?::/|;/|//)\S*(?:@|\?[^\s=]+=)";
    let without_scheme = r"[\w.\\-]+:[^\s:@][^\s:]*[^\s:@]@[\w\[]";
    let pattern = format!(r#"(^|[\s`'"(=/])((?:{with_scheme}|{without_scheme})[^\s`'")]*)"#);
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Parses a URL that has a host. An `@` after the host is an error: it indicates a login with an unescaped `\`, `/`,
/// `?` or `#`, whose password would be sent to the wrong host as a part of the path. No error repeats `text`.
pub fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(Url::has_host).context("the URL is not valid")?;
    let after_host = [Some(url.path()), url.query(), url.fragment()];
    anyhow::ensure!(
        !after_host.into_iter().flatten().any(|part| part.contains('@')),
        "the URL has an `@` after its host; percent-encode special characters in the login, and other `@` as `%40`"
    );
    Ok(url)
}

/// Returns `text` without its login, query and fragment, or `None` if it is not an unambiguous URL.
pub fn try_redact_url(text: &str) -> Option<String> {
    let mut url = parse_url(text).ok()?;
    url.set_username("").and(url.set_password(None)).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    Some(url.into())
}

/// As [`try_redact_url`], with a placeholder for what cannot be parsed.
pub fn redact_url(text: &str) -> String {
    try_redact_url(text).unwrap_or_else(|| PLACEHOLDER.into())
}

/// Redacts each URL in a message, which may come from a library or another program.
pub fn redact_message(message: &str) -> Cow<'_, str> {
    if !message.contains(['@', '?']) {
        return message.into();
    }
    SECRET_URL.replace_all(message, |captures: &Captures| format!("{}{}", &captures[1], redact_url(&captures[2])))
}

/// The part of `text` that is a URL with a secret: up to the end of its login, or else all of it.
pub fn find_url_secret(text: &str) -> Option<&str> {
    let url = text.contains(['@', '?']).then(|| SECRET_URL.captures(text)?.get(2))??.as_str();
    Some(url.rfind('@').map_or(url, |index| &url[..=index]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn redaction_keeps_host_and_path() {
        assert_eq!(redact_url("https://user:secret@example.com:8/a/b?token=x#y"), "https://example.com:8/a/b");
        assert_eq!(redact_message("Failed to read `http://u:secret@h/a`: 404"), "Failed to read `http://h/a`: 404");
    }

    #[test]
    fn text_without_a_secret_is_unchanged() {
        for message in ["std::sort@@GLIBCXX_3.4", "root@node1: refused", "see https://example.com/a?", "web:@hosts"] {
            assert_eq!(redact_message(message), message);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn redaction_removes_every_password(
            scheme in "(https://|http:/|htps://|https//|s3://|)",
            user in r"(bob|CORP\\bob|bob%40corp)",
            prefix in "[0-9a-z/?#%!]{0,4}",
        ) {
            prop_assume!(!scheme.is_empty() || !user.contains('%'));
            let url = format!("{scheme}{user}:{prefix}Hunter2@example.com/repository");
            let message = format!("Failed to open `{url}`");
            prop_assert!(!redact_url(&url).contains("Hunter2"));
            prop_assert!(!redact_message(&message).contains("Hunter2"));
        }
    }
}
