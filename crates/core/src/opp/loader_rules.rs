//! Restrictions that some releases of CANN's aclnn runtime put on a vendor's path and names.
//!
//! `cann_version` is the `Version` in a CANN's `compiler/version.info`, or the compiler version of a package. The `.run`
//! and the wheel's loader apply the same rules in shell and in Python.

use std::path::Path;

use super::{layout, parse_series};

/// The series that restrict the names of a vendor with AI CPU operators.
pub const AICPU_RESTRICTED_SERIES: [(u32, u32); 2] = [(8, 5), (9, 0)];
/// The vendor name suffixes for which CANN 8.5 and 9.0 register AI CPU operators.
const AICPU_VENDOR_SUFFIXES: [&str; 4] = ["cv", "math", "nn", "transformer"];
/// The one other vendor name that CANN 9.0 accepts.
const AICPU_EXEMPT_VENDOR: &str = "omni_custom_ops";

/// Why `cann_version` cannot load the kernel objects below `vendor_directory`, if it cannot.
///
/// CANN 8.5 to 9.3 derives the path of a kernel's JSON file by truncating the object's path at the first `.o`.
pub fn find_kernel_path_problem(cann_version: &str, vendor_directory: &Path) -> Option<String> {
    parse_series(cann_version).filter(|series| ((8, 5)..=(9, 3)).contains(series))?;
    let component = vendor_directory.iter().map(|name| name.to_string_lossy()).find(|name| name.contains(".o"))?;
    Some(format!(
        "CANN {cann_version} cannot load kernels from {}: it truncates their paths at the `.o` in `{component}`, \
         and every call fails with 561108",
        vendor_directory.display()
    ))
}

/// Why the aclnn runtime of `cann_version` cannot load the AI CPU operators of `vendor`, if it cannot.
///
/// `has_file` says whether the vendor's tree contains a relative path. A tree without AI CPU operators has no problem.
pub fn find_aicpu_name_problem(cann_version: &str, vendor: &str, has_file: impl Fn(&str) -> bool) -> Option<String> {
    let series = parse_series(cann_version).filter(|series| AICPU_RESTRICTED_SERIES.contains(series))?;
    if !has_file(layout::AI_CPU_CONFIG) {
        return None;
    }
    let suffix = vendor.rsplit_once('_').map_or("", |(_, suffix)| suffix);
    let is_exempt = series == (9, 0) && vendor == AICPU_EXEMPT_VENDOR;
    if !is_exempt && !AICPU_VENDOR_SUFFIXES.contains(&suffix) {
        return Some(format!(
            "aclnn calls on CANN {cann_version} skip the AI CPU operators of the vendor `{vendor}`: \
             its name must end in one of _{}",
            AICPU_VENDOR_SUFFIXES.join(", _")
        ));
    }
    let library = format!("lib{suffix}_aicpu_kernels.so");
    (!has_file(&format!("{}/aicpu_kernel/impl/{library}", layout::AI_CPU_DIRECTORY))).then(|| {
        format!(
            "aclnn calls on CANN {cann_version} cannot load the AI CPU operators of the vendor `{vendor}`: \
             its AI CPU library must be named `{library}`"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dot_o_path_is_rejected_from_8_5_to_9_3() {
        let has_problem = |version, path| find_kernel_path_problem(version, Path::new(path)).is_some();
        for version in ["8.5.0", "9.0.0", "9.3.0-beta.1"] {
            assert!(has_problem(version, "/home/j.oliver/opp") && has_problem(version, "/.omni/opp"), "{version}");
            assert!(!has_problem(version, "/home/j.Oliver/a./opp"), "{version}");
        }
        for version in ["7.7.0.1.238", "8.3.0.1.200", "9.4.0", ""] {
            assert!(!has_problem(version, "/example.org/opp"), "{version}");
        }
    }

    #[test]
    fn aicpu_names_are_restricted_on_8_5_and_9_0() {
        for (version, vendor, library, expected) in [
            ("8.5.0", "acme_ops", "ops", Some("must end in one of _cv, _math, _nn, _transformer")),
            ("8.5.0", "nn", "nn", Some("must end in")),
            ("8.5.0", "omni_custom_ops", "ops", Some("must end in")),
            ("9.0.0", "omni_custom_ops", "ops", None),
            ("9.0.1", "acme_nn", "cust", Some("`libnn_aicpu_kernels.so`")),
            ("8.5.0", "acme_nn", "nn", None),
            ("9.1.0", "acme", "cust", None),
            ("8.3.0.1.200", "acme", "cust", None),
        ] {
            let library = format!("/lib{library}_aicpu_kernels.so");
            let has_file = |path: &str| path == layout::AI_CPU_CONFIG || path.ends_with(&library);
            let problem = find_aicpu_name_problem(version, vendor, has_file);
            assert_eq!(problem.is_some(), expected.is_some(), "{version} {vendor}");
            assert!(problem.unwrap_or_default().contains(expected.unwrap_or_default()), "{version} {vendor}");
        }
        assert_eq!(find_aicpu_name_problem("8.5.0", "acme", |_| false), None);
    }
}
