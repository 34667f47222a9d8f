//! Error wrappers for hints and exit statuses, and spelling suggestions.

use std::fmt::Display;

/// An error with a hint for the user. Its message and sources are those of the wrapped error.
#[derive(Debug)]
pub struct HintedError {
    error: anyhow::Error,
    pub hint: String,
}

impl Display for HintedError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.error)
    }
}

impl std::error::Error for HintedError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

/// Attaches a hint, which the command line prints as `hint:` below the error.
pub trait Hint {
    #[must_use]
    fn with_hint(self, hint: impl Display) -> Self;
}

impl Hint for anyhow::Error {
    fn with_hint(self, hint: impl Display) -> Self {
        HintedError { error: self, hint: hint.to_string() }.into()
    }
}

impl<T> Hint for anyhow::Result<T> {
    fn with_hint(self, hint: impl Display) -> Self {
        self.map_err(|error| error.with_hint(hint))
    }
}

/// Returns every hint attached to `error`, outermost first.
pub fn collect_hints(error: &anyhow::Error) -> Vec<&str> {
    let hinted_error = error.chain().find_map(|cause| cause.downcast_ref::<HintedError>());
    hinted_error
        .map(|hinted_error| [vec![hinted_error.hint.as_str()], collect_hints(&hinted_error.error)].concat())
        .unwrap_or_default()
}

/// An invalid command line: exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// A failure that the command has already reported: exit status 1, with no further message.
#[derive(Debug, thiserror::Error)]
#[error("the command failed")]
pub struct ReportedError;

/// Returns the candidate most similar to `word`, if its Jaro-Winkler similarity exceeds 0.8.
pub fn find_closest_match<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored_candidates =
        candidates.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored_candidates.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// Formats a suggestion for an unknown `word`: the closest of `candidates`, or else all of them.
pub fn format_suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match find_closest_match(word, candidates.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "there is none to choose from".into(),
        None => format!("choose from: {}", candidates.join(", ")),
    }
}
