//! Which environment variables a child must not inherit, and which values must not be logged.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::redact;

const REDACTED_VALUE: &str = "<redacted>";

/// Matches a variable or option name that indicates a secret value.
const SECRET_NAME_PATTERN: &str = r"(?i)(?:token|secret|passw|passphrase|credential|authorization|(?:api|_|-)key)";

/// The name prefixes of the inherited variables whose values are logged: those that affect a toolchain.
const LOGGED_VARIABLE_PREFIXES: &[&str] =
    &["ASCEND", "CPATH", "CXX", "HOME", "LANG", "LC_", "LD_", "OMNI_PACK_", "PATH", "PYTHON", "TMPDIR", "TZ"];

/// The last three are URLs, which may contain a password.
const SECRET_VARIABLES: &[&str] = &[
    "OMNI_PACK_SIGNING_KEY",
    "OMNI_PACK_KEY_PASSPHRASE",
    "OMNI_PACK_CREDENTIALS",
    "OMNI_PACK_REPOSITORY",
    "OMNI_PACK_REMOTE",
    "OMNI_PACK_REMOTE_CACHE",
];

/// The `AWS_` variables that an ssh `ProxyCommand` needs to find its own login. All others are treated as secret.
const PUBLIC_AWS_SUFFIXES: &[&str] = &["PROFILE", "REGION", "DEFAULT_REGION", "CONFIG_FILE", "SHARED_CREDENTIALS_FILE"];

/// The secret parts of the URLs that this process received, as arguments or in `SECRET_VARIABLES`.
static URL_SECRETS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let values = std::env::args_os().skip(1).chain(SECRET_VARIABLES.iter().filter_map(std::env::var_os));
    values.filter_map(|value| redact::find_url_secret(value.to_str()?).map(str::to_owned)).collect()
});

pub(crate) fn is_secret_variable(name: &str, value: &str) -> bool {
    SECRET_VARIABLES.contains(&name)
        || name.strip_prefix("AWS_").is_some_and(|suffix| !PUBLIC_AWS_SUFFIXES.contains(&suffix))
        || URL_SECRETS.iter().any(|secret| value.contains(secret))
}

/// Returns the text to log for the variable `name`. Any inherited variable may be a secret, so most are redacted.
pub(crate) fn redact_variable(name: &str, value: &str, is_inherited: bool) -> String {
    static SECRET_NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(SECRET_NAME_PATTERN).expect("the pattern is valid"));
    let is_loggable = !is_inherited || LOGGED_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    if is_loggable && !is_secret_variable(name, value) && !SECRET_NAME.is_match(name) {
        redact_argument(value)
    } else {
        REDACTED_VALUE.into()
    }
}

/// Redacts the URLs in `argument`, and everything after a `name=` or `name:` whose name indicates a secret.
pub(crate) fn redact_argument(argument: &str) -> String {
    static SECRET_ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"({SECRET_NAME_PATTERN}\w*[=:])(?s:.*)")).expect("the pattern is valid"));
    SECRET_ASSIGNMENT.replace(&redact::redact_message(argument), format!("${{1}}{REDACTED_VALUE}")).into_owned()
}
