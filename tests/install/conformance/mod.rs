//! Conformance tests that `omni-pack install` and the package's script must both pass.

pub mod compatibility;
mod node_checks;
mod paths;
mod replacement;

use super::fixture::{InstallFixture, InstallerKind};

macro_rules! define_conformance_tests {
    ($($file:ident::$case:ident),* $(,)?) => {
        define_conformance_tests!(@each rust Rust $($file::$case)*);
        define_conformance_tests!(@each dash Dash $($file::$case)*);
        define_conformance_tests!(@each bash Bash $($file::$case)*);
        define_conformance_tests!(@each bare Bare $($file::$case)*);
    };
    (@each $module:ident $installer:ident $($file:ident::$case:ident)*) => {
        mod $module {
            $(#[test]
            fn $case() {
                super::$file::$case(super::InstallFixture::new(super::InstallerKind::$installer));
            })*
        }
    };
}

define_conformance_tests!(
    compatibility::a_tree_that_another_installer_overwrote_is_never_deleted,
    compatibility::aicpu_names_are_validated_against_node_cann,
    compatibility::an_emulated_package_never_replaces_a_real_install,
    compatibility::force_overrides_only_the_named_checks,
    compatibility::install_rejects_path_with_dot_o_on_affected_cann,
    compatibility::install_rejects_unknown_chip,
    node_checks::skipped_checks_are_reported,
    node_checks::install_rejects_mismatched_soc,
    node_checks::cann_range_check_matches_loader,
    node_checks::install_rejects_mismatched_architecture_or_older_glibc,
    node_checks::install_rejects_older_libstdcxx,
    node_checks::version_info_accepts_bom_line_endings_and_whitespace,
    node_checks::install_rejects_emulated_package_on_real_cann,
    node_checks::partial_package_does_not_replace_full_install,
    node_checks::a_loaded_library_blocks_the_upgrade,
    paths::config_ini_is_normalized,
    paths::set_env_is_safe_to_source_twice,
    paths::install_root_is_not_inferred_from_unrelated_path_list,
    paths::special_characters_in_paths_are_supported_or_rejected_before_writing,
    paths::install_rejects_path_inside_vendors_directory,
    paths::install_is_world_readable_with_any_umask,
    paths::permissions_are_checked_first,
    paths::a_linked_vendor_directory_is_not_written_through,
    replacement::upgrade_equals_fresh_install_and_reports_dropped_operators,
    replacement::stock_tree_is_replaced_and_preserved,
    replacement::the_same_version_repairs_damage,
    replacement::operator_conflict_reports_effective_vendor,
    replacement::install_rejects_corrupted_package,
    replacement::unlisted_entry_is_rejected_without_side_effects,
    replacement::multipart_package_is_installed_and_fully_verified,
    replacement::concurrent_installers_lose_no_update,
);
