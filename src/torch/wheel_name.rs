//! The version and the platform tag in a wheel's name.

use std::sync::LazyLock;

use anyhow::Result;
use omni_core::opp::{ElfInfo, LibraryVersion};
use omni_core::target::Arch;
use omni_package::PackageIdentity;
use regex_lite::Regex;

/// A pre-release that PEP 440 can order: a phase with its number, the time of a nightly build, or both.
static PRE_RELEASE: LazyLock<Regex> = LazyLock::new(|| {
    let phase = r"(?:(?P<phase>alpha|beta|rc|a|b|dev)\.?(?P<number>\d{0,9})(?:\.|$))?";
    let nightly = r"(?:nightly\.(?P<date>\d{8})t(?P<time>\d{6})\.(?P<commit>g\w+))?";
    Regex::new(&format!("^{phase}{nightly}$")).expect("the pattern is a valid constant")
});

/// The oldest glibc that both architectures have a manylinux policy for.
const MIN_GLIBC: &str = "2.17";

/// Pairs of a `GLIBCXX` version and the oldest glibc whose distributions all have it, as in auditwheel's policies.
const GLIBC_BY_GLIBCXX: [(&str, &str); 7] = [
    ("3.4.19", "2.17"),
    ("3.4.22", "2.24"),
    ("3.4.24", "2.27"),
    ("3.4.28", "2.31"),
    ("3.4.29", "2.34"),
    ("3.4.30", "2.35"),
    ("3.4.33", "2.39"),
];

/// `2.10` of `2.10.0+cpu`: a binding loads with every PyTorch of that series.
pub(super) fn get_torch_series(torch_version: &str) -> String {
    torch_version.split('.').take(2).collect::<Vec<_>>().join(".")
}

/// The PEP 440 version. Its local segment distinguishes the wheels of a build matrix.
pub(super) fn format_version(identity: &PackageIdentity, torch_version: &str) -> String {
    let PackageIdentity { version, cann, socs, emulated, partial, .. } = identity;
    let (pre_release, pre_release_label) = convert_pre_release(&version.pre.to_lowercase());
    let flags = [(*partial, "partial"), (*emulated, "emulated")].into_iter().filter(|flag| flag.0);
    let labels: Vec<String> = [pre_release_label, version.build.to_string()]
        .into_iter()
        .chain(cann.iter().map(|cann| format!("cann{cann}")))
        .chain(socs.clone())
        .chain([format!("torch{}", get_torch_series(torch_version))])
        .chain(flags.map(|flag| flag.1.to_owned()))
        .collect();
    let labels = labels.join(".").to_lowercase();
    let words: Vec<&str> = labels.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("{}.{}.{}{pre_release}+{}", version.major, version.minor, version.patch, words.join("."))
}

/// Returns the PEP 440 suffix of a lower-case SemVer pre-release, and the text that the suffix does not express.
fn convert_pre_release(pre_release: &str) -> (String, String) {
    let unordered = || (".dev0".to_owned(), pre_release.to_owned());
    let Some(captures) = PRE_RELEASE.captures(pre_release) else { return unordered() };
    let get_part = |name| captures.name(name).map_or("", |part| part.as_str());
    let number = get_part("number").parse::<u32>().unwrap_or(0);
    let phase = match get_part("phase") {
        "" => String::new(),
        "alpha" | "a" => format!("a{number}"),
        "beta" | "b" => format!("b{number}"),
        "rc" => format!("rc{number}"),
        _ if get_part("date").is_empty() => format!(".dev{number}"),
        _ => return unordered(),
    };
    match get_part("date") {
        "" => (phase, String::new()),
        date => (format!("{phase}.dev{date}{}", get_part("time")), get_part("commit").into()),
    }
}

/// The tag of a wheel that holds `libraries`. Those of another machine, such as kernels, are ignored.
pub(super) fn format_tag(arch: Arch, libraries: &[ElfInfo]) -> Result<String> {
    let mut glibc: LibraryVersion = MIN_GLIBC.parse()?;
    for library in libraries.iter().filter(|library| library.get_arch() == Some(arch)) {
        let is_provided = |glibcxx: &str| library.glibcxx <= glibcxx.parse().ok();
        let Some((_, policy_glibc)) = GLIBC_BY_GLIBCXX.iter().find(|(glibcxx, _)| is_provided(glibcxx)) else {
            // No known policy promises this libstdc++.
            return Ok(format!("py3-none-linux_{arch}"));
        };
        glibc = library.glibc.iter().cloned().chain([policy_glibc.parse()?]).fold(glibc, Ord::max);
    }
    Ok(format!("py3-none-manylinux_{}_{arch}", glibc.to_string().replace('.', "_")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pre_releases_become_pep_440_suffixes() {
        for (pre_release, suffix, label) in [
            ("", "", ""),
            ("alpha", "a0", ""),
            ("beta.2", "b2", ""),
            ("rc10", "rc10", ""),
            ("dev.3", ".dev3", ""),
            ("nightly.20270102t031500.g1a2b3c4", ".dev20270102031500", "g1a2b3c4"),
            ("rc.1.nightly.20270102t031500.g1a2b3c4", "rc1.dev20270102031500", "g1a2b3c4"),
            ("rc.1.hotfix", ".dev0", "rc.1.hotfix"),
            ("branch", ".dev0", "branch"),
        ] {
            assert_eq!(convert_pre_release(pre_release), (suffix.into(), label.into()), "{pre_release}");
        }
    }

    #[test]
    fn the_tag_covers_the_newest_requirement_of_the_host_libraries() {
        const X86_64: u16 = 62;
        const AARCH64: u16 = 183;
        let create_library = |machine, glibc: &str, glibcxx: &str| ElfInfo {
            machine,
            glibc: glibc.parse().ok(),
            glibcxx: glibcxx.parse().ok(),
            ..ElfInfo::default()
        };
        for (glibc, glibcxx, expected) in [
            ("2.2.5", "", "manylinux_2_17"),
            ("2.32", "3.4.21", "manylinux_2_32"),
            ("2.14", "3.4.29", "manylinux_2_34"),
            ("2.14", "3.4.34", "linux"),
        ] {
            let libraries = [create_library(X86_64, glibc, glibcxx), create_library(AARCH64, "2.38", "")];
            assert_eq!(format_tag(Arch::X86_64, &libraries).unwrap(), format!("py3-none-{expected}_x86_64"));
        }
    }
}
