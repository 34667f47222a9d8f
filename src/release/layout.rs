//! The paths in a repository.

use omni_core::digest::Digest;
use omni_package::{PackageIdentity, format_or_any};
use semver::Version;

use crate::workspace::channel::validate_channel_name;

/// The list of channels, since a web server need not list directories.
pub(crate) const ROOT_FILE: &str = "repository.json";
/// A signed index for each channel.
pub(crate) const CHANNELS_DIRECTORY: &str = "channels";
/// For each version ever published, the digests of its packages. These are never removed.
pub(crate) const VERSIONS_DIRECTORY: &str = "versions";
/// `<version>/<start of the digest>/<name>`: a path's bytes never change, except for a signature's.
pub(crate) const RELEASES_DIRECTORY: &str = "releases";
/// Leases that keep the upload and the pruning of a version mutually exclusive.
pub(crate) const LEASES_DIRECTORY: &str = "busy";
/// The result of the last attempt to release to each channel.
const ATTEMPTS_DIRECTORY: &str = "attempts";
/// `<channel>/cann<release>/<SoC>/`: a PEP 503 index of the channel's wheels.
pub(crate) const PIP_DIRECTORY: &str = "simple";
/// `<vendor>/`: a complete repository for each vendor that shares this one.
pub(crate) const VENDORS_DIRECTORY: &str = "vendors";
/// In a mirror: omni-pack itself and the public keys.
pub(crate) const BOOTSTRAP_DIRECTORY: &str = "bootstrap";
/// The file that a web server sends for a directory's URL.
pub(crate) const DIRECTORY_PAGE: &str = "index.html";
/// The name of a release's description, which is the last of its files to be uploaded.
pub(crate) const DESCRIPTION_FILE: &str = "release.json";
pub(crate) const PROVENANCE: &str = "provenance.json";
pub const JUNIT: &str = "junit.xml";
pub(crate) const REPORT: &str = "report.html";

const DIGITS: usize = 16;

pub(crate) fn get_index_path(channel: &str) -> String {
    format!("{CHANNELS_DIRECTORY}/{channel}.json")
}

pub(crate) fn get_attempt_path(channel: &str) -> String {
    format!("{ATTEMPTS_DIRECTORY}/{channel}.json")
}

/// The directories of the pip indexes that list the wheels of the package `identity`, one for each SoC.
pub(crate) fn list_pip_directories(channel: &str, identity: &PackageIdentity) -> Vec<String> {
    let cann = format_or_any(identity.cann.as_ref());
    identity.socs.iter().map(|soc| format!("{PIP_DIRECTORY}/{channel}/cann{cann}/{soc}")).collect()
}

/// Whether `path` is the root page or a project page of a pip index.
pub(crate) fn is_pip_page(path: &str) -> bool {
    let components: Vec<&str> = path.split('/').collect();
    matches!(components[..], [PIP_DIRECTORY, _, _, _, DIRECTORY_PAGE] | [PIP_DIRECTORY, _, _, _, _, DIRECTORY_PAGE])
        && components.into_iter().all(is_valid_component)
}

pub(crate) fn is_valid_component(name: &str) -> bool {
    name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-.+".contains(&c)) && !["", ".", ".."].contains(&name)
}

pub(crate) fn get_version_lock_path(version: &Version) -> String {
    format!("{VERSIONS_DIRECTORY}/{version}.json")
}

pub(crate) fn get_file_path(version: &Version, sha256: Digest, name: &str) -> String {
    format!("{RELEASES_DIRECTORY}/{version}/{sha256:.DIGITS$}/{name}")
}

/// The version that a file belongs to, if its path is one that [`get_file_path`] makes.
pub(crate) fn parse_file_version(path: &str) -> Option<Version> {
    let [RELEASES_DIRECTORY, version, digits, name] = path.split('/').collect::<Vec<_>>()[..] else { return None };
    let is_digest = digits.len() == DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    version.parse().ok().filter(|_| is_digest && is_valid_component(name))
}

/// Whether `path` is one that clients read. Other files in the directory are not served.
pub(crate) fn is_public(path: &str) -> bool {
    match path.strip_suffix(".json").and_then(|stem| stem.split_once('/')) {
        Some((CHANNELS_DIRECTORY | ATTEMPTS_DIRECTORY, channel)) => validate_channel_name(channel).is_ok(),
        Some((VERSIONS_DIRECTORY, version)) => version.parse::<Version>().is_ok(),
        _ => path == ROOT_FILE || parse_file_version(path).is_some() || is_pip_page(path) || is_bootstrap_file(path),
    }
}

fn is_bootstrap_file(path: &str) -> bool {
    matches!(path.split_once('/'), Some((BOOTSTRAP_DIRECTORY, name)) if is_valid_component(name) && !name.starts_with('.'))
}

pub(crate) fn get_content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("json") => "application/json",
        Some("xml") => "application/xml",
        Some("minisig") => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    }
}

/// The `Cache-Control` header: a proxy may keep a release's files, but no index and no signature.
pub(crate) fn get_cache_control(path: &str) -> &'static str {
    if path.starts_with(RELEASES_DIRECTORY) && !path.ends_with(".minisig") {
        "max-age=31536000, immutable"
    } else {
        "no-cache"
    }
}

/// A path as a part of a URL. A version may hold `+`, which S3's HTTP endpoint decodes as a space.
pub(crate) fn encode_url_path(path: &str) -> String {
    path.replace('+', "%2B")
}

/// The inverse of [`encode_url_path`].
pub(crate) fn decode_url_path(url_path: &str) -> String {
    url_path.replace("%2B", "+").replace("%2b", "+")
}
