#!/bin/sh
# shellcheck shell=sh disable=SC2034,SC2154,SC2317 # A test checks the script whole, as it ships.
{ # omni-pack package, format 1
header_sha256='' # omni-pack fills in this line, the next and the other variables.
header_lines=''
case $({ head -n 2 <"$0" && head -n "$header_lines" <"$0" | tail -n +4; } | sha256sum) in
"$header_sha256"\ *) ;; *) ! echo error: this package is damaged, or was piped into the shell >&2; exit 2 ;; esac
# If damage opens a quote above, it ends here in a syntax error: '))) "))) `)))
payload_size='' parts='' shared_directories='' compression='' disk_kib='' chips='' has_kernels='' aicpu_problems=''
vendor='' version='' cann='' compiler_version='' socs='' arch='' glibc='' glibcxx='' emulated='' partial=''

# A custom operator package for Huawei Ascend, which installs itself: `sh THIS.run --help`.
# The braces make the shell read the whole script first, so a truncated copy does nothing.
# It needs sh, coreutils, GNU tar and gzip (or zstd), and keeps the same state on disk as `omni-pack install`.

set -eu
umask 022
export LC_ALL=C
unset TAR_OPTIONS GZIP CDPATH
package_path=$0
forceable_checks=soc,cann,arch,glibc,libstdcxx,kernel_path,aicpu_name,partial,in_use,damaged
newline='
'

fail_damaged() {
    printf 'error: %s is damaged: %s. Nothing was installed.\n' "$package_path" "$1" >&2
    exit 2
}

# The check at the top runs before any other line, which damage could have turned into anything. This one covers it.
actual_sha256=$({ head -n 2 <"$package_path" && head -n "$header_lines" <"$package_path" | tail -n +4; } | sha256sum)
[ "${actual_sha256%% *}" = "$header_sha256" ] || fail_damaged 'its header does not match its checksum'

print_usage() {
    cat <<USAGE
Installs $vendor $version into ROOT/vendors/$vendor. It checks its own integrity, but not its signature:
use \`minisign -V\` or \`omni-pack install\` for that.

  --install-path=ROOT  An absolute path; config.ini is then left alone. Without it, ROOT comes from
                       ASCEND_CUSTOM_OPP_PATH or ASCEND_OPP_PATH, and the vendor is put first in config.ini
  --force[=CHECK,...]  Override the named checks, or all of them:
                       $forceable_checks
  --quiet, -q          Print only warnings, errors and the last line
  --check              Check integrity, and install nothing
  --extract=DIR        Also unpack into DIR
  --noexec             Do not install
  --info, --list       Describe the package, or list its files
  --tar ARGS...        Run tar on the payload
  --install-for-all, --nox11, --noprogress
                       Accepted: an install is always readable by everyone, and never prompts
USAGE
}

print_info() { "$quiet" || printf '%s\n' "$1"; }
warn() { printf 'warning: %s\n' "$1" >&2; }
fail() {
    printf 'error: %s\n' "$1" >&2
    [ $# -lt 2 ] || printf '\nhint: %s\n' "$2" >&2
    exit 1
}
has_command() { command -v "$1" >/dev/null 2>&1; }
path_exists() { [ -e "$1" ] || [ -L "$1" ]; }

# Prints $1 with $3 in place of each $2.
replace_text() {
    remainder=$1
    while [ "$remainder" != "${remainder#*"$2"}" ]; do
        printf '%s' "${remainder%%"$2"*}$3"
        remainder=${remainder#*"$2"}
    done
    printf '%s' "$remainder"
}
quote_word() { printf "'" && replace_text "$1" "'" "'\\''" && printf "'"; }

print_metadata() { head -n "$header_lines" <"$package_path" | tail -n 1; }

# The parts beside this file go here.

install_package() {
    incompatibilities='' failed_checks='' overrides=''
    resolve_root
    check_soc
    check_cann
    check_loader_rules
    check_arch
    check_glibc
    check_libstdcxx
    check_access_and_space
    ! "$register" || list_registered_vendors >/dev/null || exit 1
    # Before the lock, so that a refusal writes nothing. What is installed may change until the lock is held.
    check_replacement
    check_in_use
    require_compatible
    acquire_lock
    recover_interrupted_swap
    check_replacement
    require_compatible
    previous_operators=$(list_operators "$target")
    stage_tree
    swap_tree
    if "$register"; then set_highest_priority; fi
    rm -f "$vendor_state/position"
    prune_history
    report_operator_changes
    print_info "Installed $vendor $version in $target. Its integrity was checked, its signature was not."
    "$register" || print_info "To use it: source $(quote_word "$target/bin/set_env.bash")"
}

quiet=false forced_checks='' noexec=false install_path='' extract=''
while [ $# -gt 0 ]; do
    case $1 in
    --help | -h) print_usage; exit ;;
    --info)
        printf '%s: %s\n' vendor "$vendor" version "$version" CANN "${cann:-any}" compiler "${compiler_version:-any}" \
            SoC "${socs:-any}" architecture "${arch:-any}" glibc "${glibc:-any}" GLIBCXX "${glibcxx:-any}" \
            emulated "$emulated" partial "$partial" compression "$compression"
        exit
        ;;
    --list) check_payload; untar -tvf -; exit ;;
    --tar)
        [ $# -ge 2 ] || fail '--tar needs arguments for tar, such as: --tar tvf'
        tar_flags=$2
        shift 2
        check_payload
        untar "${tar_flags%f}f" - "$@"
        exit
        ;;
    --quiet | -q) quiet=true ;;
    --force | --force=all) add_forced_checks "$forceable_checks" ;;
    --force=*) add_forced_checks "${1#*=}" ;;
    --check | --noexec) noexec=true ;;
    --install-path=*) install_path=${1#*=} ;;
    --extract=?*) extract=${1#*=} ;;
    --install-for-all | --nox11 | --noprogress) ;;
    *) print_usage >&2; fail "Unknown option $1" ;;
    esac
    shift
done

check_payload
if [ -n "$extract" ]; then
    unpack_payload "$extract/packages/vendors/$vendor" || fail "Unpacking into $extract failed"
elif "$noexec"; then
    untar_parts / -tf || fail "$compression or tar could not read the payload"
fi
if "$noexec"; then print_info "$vendor $version is intact. Its signature was not checked."; else install_package; fi
# Callers search the output for this word, and a shell that reports a syntax error in a damaged script quotes the source.
"$noexec" && "$quiet" || printf '%s%s\n' SUCC ESS
exit 0
} # The rest is data.
