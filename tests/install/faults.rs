//! Kills, full disks and unusual file systems.

use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process_group};

use super::fixture::{InstallFixture, InstallerKind, read_package_files};
use crate::common::CommandOutput;
use crate::package::fixture::{PackageBuilder, quote_path};

fn assert_install_is_atomic_under_kills(installer: InstallerKind) {
    let mut fixture = InstallFixture::new(installer);
    fixture.install_fake_cann_8_1();
    let packages = [
        fixture.create_package("acme", "1.0.0", &["Add", "Mul", "Div"]),
        fixture.create_package("acme", "2.0.0", &["Add", "Sub"]),
    ];
    let trees = packages.each_ref().map(|package| read_package_files(package));
    fixture.run_install(&packages[1], "").assert_success();
    let start_time = Instant::now();
    fixture.run_install(&packages[0], "").assert_success();
    let mut install_duration = start_time.elapsed();
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut current_index, mut swap_count, mut kill_count) = (0, 0, 0);
    while kill_count < 200 {
        let mut child = fixture.spawn_install(&packages[1 - current_index], "");
        std::thread::sleep(install_duration.mul_f64(random.random_range(0.3..1.2)));
        kill_process_group(Pid::from_child(&child), if kill_count % 4 == 0 { Signal::TERM } else { Signal::KILL })
            .unwrap();
        kill_count += usize::from(!child.wait().unwrap().success());
        if !fixture.get_path("cann/opp/vendors/acme").exists() {
            assert_ne!(installer, InstallerKind::Rust, "only the script may leave no tree, for an instant");
            fixture.run_install(&packages[current_index], "").assert_success();
        }
        let tree = fixture.read_packaged_files("cann/opp/vendors/acme");
        let observed_index = trees.iter().position(|expected_tree| *expected_tree == tree).expect("the tree is a mix");
        assert_eq!(fixture.context.read("cann/opp/vendors/config.ini"), "load_priority=acme\n");
        // Keeps the kills around the swap, however busy the machine is.
        install_duration = install_duration.mul_f64(if observed_index == current_index { 1.04 } else { 0.92 });
        swap_count += usize::from(observed_index != current_index);
        current_index = observed_index;
    }
    assert!(swap_count > 10, "the kills came too early to test anything");
    fixture.run_install(&packages[1 - current_index], "").assert_success();
    for expected in [current_index, 1 - current_index] {
        fixture.run_omni_pack("rollback acme").assert_success();
        assert_eq!(fixture.read_packaged_files("cann/opp/vendors/acme"), trees[expected]);
    }
}

#[test]
fn rust_installer_is_atomic_under_kills() {
    assert_install_is_atomic_under_kills(InstallerKind::Rust);
}

#[test]
fn shell_installer_is_atomic_under_kills() {
    assert_install_is_atomic_under_kills(InstallerKind::Dash);
}

#[test]
fn both_installers_recover_interrupted_script_swap() {
    for installer in [InstallerKind::Rust, InstallerKind::Bare] {
        let fixture = InstallFixture::new(installer);
        let (old_package, new_package) =
            (fixture.create_package("acme", "1.0.0", &["Add"]), fixture.create_package("acme", "2.0.0", &["Add"]));
        fixture.run_install(&old_package, &fixture.format_install_path_option("opp")).assert_success();
        // A fake `mv` that kills the script once it has moved the old tree out.
        let killing_fixture = InstallFixture::new(InstallerKind::Dash);
        killing_fixture.install_fake_program("mv", r#"command -p mv "$@"; kill -9 $PPID"#);
        assert_eq!(
            killing_fixture.run_install(&new_package, &fixture.format_install_path_option("opp")).exit_code,
            None
        );
        assert!(!fixture.get_path("opp/vendors/acme").exists());

        fixture.run_install(&new_package, &fixture.format_install_path_option("opp")).assert_success();
        fixture.run_omni_pack("rollback acme --install-path opp").assert_success();
        assert_eq!(fixture.read_packaged_files("opp/vendors/acme"), read_package_files(&old_package));
    }
}

#[test]
fn write_error_preserves_installed_tree() {
    for installer in [InstallerKind::Rust, InstallerKind::Dash] {
        let fixture = InstallFixture::new(installer);
        let old_package = fixture.create_package("acme", "1.0.0", &["Add"]);
        let large_package = PackageBuilder::new("acme", "2.0.0", &["Add"])
            .with_edit(|b| b.trailing_bytes = vec![0; 200_000])
            .build_package(&fixture.context);
        fixture.run_install(&old_package, &fixture.format_install_path_option("opp")).assert_success();
        let limited_command = format!(
            "trap '' XFSZ; ulimit -f 100; {}",
            fixture.format_install_command(&large_package, &fixture.format_install_path_option("opp"))
        );
        fixture.run_shell(&limited_command).assert_failure().assert_stderr_contains("nothing was changed");
        assert_eq!(fixture.read_packaged_files("opp/vendors/acme"), read_package_files(&old_package));
        assert!(!fixture.get_path("opp/.omni-pack/vendors/acme/staged").exists());
    }
}

#[test]
fn blocked_installer_continues_after_lock_file_is_removed() {
    for installer in [InstallerKind::Rust, InstallerKind::Dash, InstallerKind::Bare] {
        let (fixture, failing_fixture) = (InstallFixture::new(installer), InstallFixture::new(InstallerKind::Dash));
        let package = fixture.create_package("acme", "1.0.0", &["Add"]);
        failing_fixture.install_fake_program("gzip", "touch locked; sleep 0.5; exit 1");
        let mut first_installer = failing_fixture.spawn_install(&package, &fixture.format_install_path_option("a/opp"));
        while !failing_fixture.get_path("locked").exists() && first_installer.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        fixture.run_install(&package, &fixture.format_install_path_option("a/opp")).assert_success();
        assert_eq!(first_installer.wait().unwrap().code(), Some(1));
        assert_eq!(fixture.read_packaged_files("a/opp/vendors/acme"), read_package_files(&package));
    }
}

/// Runs `script` where it may mount, with `$OLD` and `$NEW` as the commands that install two versions into `opp`.
fn run_in_mount_namespace(script: &str) {
    for installer in [InstallerKind::Rust, InstallerKind::Dash] {
        let mut fixture = InstallFixture::new(installer);
        let large_package = PackageBuilder::new("acme", "2.0.0", &["Add"])
            .with_edit(|b| b.trailing_bytes = vec![0; 300_000])
            .build_package(&fixture.context);
        fixture.set_variable(
            "OLD",
            fixture.format_install_command(
                &fixture.create_package("acme", "1.0.0", &["Add"]),
                &fixture.format_install_path_option("opp"),
            ),
        );
        fixture.set_variable(
            "NEW",
            fixture.format_install_command(&large_package, &fixture.format_install_path_option("opp")),
        );
        let omni_pack = format!("omni() {{ {} \"$@\" --install-path opp; }}", quote_path(crate::common::BINARY_PATH));
        let script = format!("set -ex; {omni_pack}; mkdir -p opp/vendors; {script}");
        CommandOutput::capture(&mut fixture.create_command([
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            &script,
        ]))
        .assert_success();
    }
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_full_disk_is_refused_before_any_write() {
    run_in_mount_namespace(
        "mount -t tmpfs -o size=1m,noexec none opp; $OLD; $NEW 2>&1 | grep 'not enough space'
         omni status | grep '1.0.0.*intact'",
    );
}

#[test]
#[ignore = "needs mount namespaces"]
fn vendors_directory_may_be_a_mount_point() {
    run_in_mount_namespace(
        "mv opp 'my 算子'; ln -s 'my 算子' opp
         mkdir volume; mount --bind volume opp/vendors; $OLD; $NEW; test ! -e opp/.omni-pack
         omni rollback acme; omni status | grep '1.0.0.*intact'",
    );
}

#[test]
#[ignore = "needs mount namespaces"]
fn an_image_layer_can_upgrade_an_earlier_layer() {
    run_in_mount_namespace(
        "$OLD; mkdir layers; mount -t tmpfs none layers; cp -a opp layers/lower; mkdir layers/upper layers/work
         mount -t overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work,userxattr none opp
         $NEW; omni status | grep '2.0.0.*intact'; omni rollback acme; omni status | grep '1.0.0.*intact'",
    );
}

#[test]
fn decompressor_failure_between_entries_aborts_install() {
    let fixture = InstallFixture::new(InstallerKind::Dash);
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    // The first entry is a header and one block.
    fixture.install_fake_program("gzip", r#"command -p gzip "$@" | head -c 1024; exit 137"#);
    fixture
        .run_install(&package, &fixture.format_install_path_option("opp"))
        .assert_failure()
        .assert_stderr_contains("nothing was changed");
    assert!(!fixture.get_path("opp/vendors/acme").exists());
}
