# shellcheck shell=sh disable=SC2034,SC2154 # A test checks the script whole, as it ships.
# The package's compatibility with this node.

# Validates the comma-separated check names in $1, and appends them to $forced_checks.
add_forced_checks() {
    remainder=$1,
    while [ -n "$remainder" ]; do
        check=${remainder%%,*} remainder=${remainder#*,}
        case ,$forceable_checks, in
        *",$check,"*) forced_checks=$forced_checks,$check ;;
        *) fail "--force cannot override '$check'; expected one of $forceable_checks" ;;
        esac
    done
}

# Records the message $2 as a reason to refuse, unless --force covers the check $1. Each check counts once.
add_incompatibility() {
    case ,$failed_checks, in *",$1,"*) return ;; esac
    failed_checks=${failed_checks:+$failed_checks,}$1
    case $forced_checks, in
    *",$1,"*) ;;
    *) incompatibilities=${incompatibilities:+$incompatibilities$newline  }$2 && return ;;
    esac
    warn "$2 (overridden by --force)"
    overrides=${overrides:+$overrides,}\"$1\"
}

# Fails with all recorded incompatibilities.
require_compatible() {
    [ -z "$incompatibilities" ] || fail "$incompatibilities" "--force=$failed_checks overrides these checks"
}

# Prints the value of the first line on stdin that reads "$1$2value", in lower case and without blanks or quotes.
find_field() {
    tr -d ' \t"\357\273\277' | tr '\r[:upper:]' '\n[:lower:]' | while IFS= read -r line || [ -n "$line" ]; do
        case $line in "$1$2"*) printf '%s\n' "${line#"$1$2"}" && break ;; esac
    done
}

run_npu_smi() { timeout 20 npu-smi info "$@" 2>/dev/null </dev/null; }

# Prints the names of the first NPU's chip, or nothing after a timeout (status 124). Fails if no NPU is listed.
detect_chip_names() {
    list=$(run_npu_smi -l) || return $(($? != 124))
    id=$(printf '%s\n' "$list" | find_field npuid :)
    [ -n "$id" ] || return 1
    board=$(run_npu_smi -t board -i "$id" -c 0) || board=
    case $board in *'Chip Name'*) ;; *) board=$(run_npu_smi -t board -i "$id") || board= ;; esac
    name=$(printf '%s\n' "$board" | find_field chipname :)
    model=$(printf '%s\n' "$board" | find_field npuname :)
    printf '%s\n' "$name${model:+_$model}" "$name"
}

# Prints the family of the first known chip name in $1.
find_soc() (
    set -f
    for name in $1; do
        for chip in $chips; do
            # shellcheck disable=SC2254 # It is a pattern.
            case ${name#ascend} in ${chip%=*}) echo "${chip#*=}" && return ;; esac
        done
    done
)

check_soc() {
    if "$emulated" || [ -z "$socs" ]; then return; fi
    names=$(detect_chip_names) ||
        { warn "The SoC was not checked: npu-smi lists no NPU. The package is for $socs"; return; }
    soc=$(find_soc "$names")
    if [ -z "$soc" ]; then
        add_incompatibility soc \
            "The package is for $socs, but this node's SoC is unknown: npu-smi reported '${names%%"$newline"*}'"
        return
    fi
    case " $socs " in
    *" $soc "*) ;;
    *) add_incompatibility soc "The package is for $socs, but this node has $soc" ;;
    esac
}

# Sets $joined_series and $decimal_series: the two ways in which CANN's loaders read a version's first two fields.
read_series() {
    major=${1%%.*} minor=${1#*.}
    minor=${minor%%.*}
    case $1 in *.*) ;; *) return 1 ;; esac
    case $major.$minor in .* | *. | *[!0-9.]* | ?????*.* | *.?????*) return 1 ;; esac
    joined_series=$major$minor
    decimal_series=$major$(printf '%.5s' "${minor}0000")
}

is_series_at_most() {
    read_series "$1" && set -- "$joined_series" "$decimal_series" "$2" && read_series "$3" &&
        [ "$1" -le "$joined_series" ] && [ "$2" -le "$decimal_series" ]
}

# Whether the compiler version $1 is in the range $2, a list of versions and of ">=low,<=high" pairs.
is_in_range() (
    set -f
    IFS=,
    for required in $(printf %s "$1" | tr -d ' '); do
        is_admitted=false lower_bound=
        for item in $2; do
            case $item in
            '') continue ;;
            '>='*) [ -z "$lower_bound" ] && lower_bound=${item#??} && continue ;;
            '<='*) [ -n "$lower_bound" ] && upper_bound=${item#??} ;;
            *) [ -z "$lower_bound" ] && lower_bound=$item upper_bound=$item ;;
            esac || return 1
            read_series "$lower_bound" && read_series "$upper_bound" || return 1
            if is_series_at_most "$lower_bound" "$required" && is_series_at_most "$required" "$upper_bound"; then
                is_admitted=true
            fi
            lower_bound=
        done
        [ -z "$lower_bound" ] && "$is_admitted" || return 1
    done
)

check_cann() {
    info='' cann_version=''
    opp=${ASCEND_OPP_PATH:+$(dirname -- "$ASCEND_OPP_PATH")}
    for home in "$(dirname -- "$root")" "${ASCEND_HOME_PATH:-}" "$opp"; do
        for component in compiler runtime; do
            if [ -z "$info" ] && [ -n "$home" ] && [ -f "$home/$component/version.info" ]; then
                info=$home/$component/version.info toolkit=$home
            fi
        done
    done
    if "$emulated"; then
        [ -z "$info" ] || fail "This package is emulated: no NPU can run its kernels, and $toolkit is a real CANN"
    elif [ -z "$info" ]; then
        warn 'The CANN version was not checked: no CANN is beside the install path or in the environment'
    else
        range=$(find_field required_opp_abi_version = <"$info")
        node_version=$(find_field version = <"$info")
        cann_version=$node_version
        if [ -z "$compiler_version" ]; then
            warn 'The CANN version was not checked: the package does not name its compiler'
        elif [ -z "$range" ]; then
            is_in_range "$compiler_version" "$node_version" ||
                warn "The package is from compiler $compiler_version; this CANN has $node_version, and states no range"
        elif ! is_in_range "$compiler_version" "$range"; then
            add_incompatibility cann \
                "The package is from compiler $compiler_version, but this CANN ($node_version) loads only $range"
        fi
    fi
}

# The rules of CANN's aclnn runtime, for the node's CANN version, or else for the package's compiler version.
check_loader_rules() {
    ! "$emulated" || return 0
    read_series "$cann_version" || { cann_version=$compiler_version && read_series "$cann_version"; } || return 0
    series=$major.$minor
    if "$has_kernels" && ! is_older "$series" 8.5 && ! is_older 9.3 "$series"; then
        case $target in *.o*)
            reason='it truncates their paths at the first ".o", and every call fails with 561108'
            add_incompatibility kernel_path "CANN $cann_version cannot load kernels from $target: $reason"
            ;;
        esac
    fi
    case $newline$aicpu_problems in *"$newline$series="*)
        reason=${aicpu_problems#*"$series="}
        add_incompatibility aicpu_name "${reason%%"$newline"*}"
        ;;
    esac
}

is_older() { [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" != "$2" ]; }

check_arch() {
    machine=$(uname -m)
    [ "${arch:-$machine}" = "$machine" ] ||
        add_incompatibility arch "The package is for $arch, but this node is $machine"
}

check_glibc() {
    [ -n "$glibc" ] || return 0
    node_version=$(getconf GNU_LIBC_VERSION 2>/dev/null) ||
        { warn "glibc was not checked: the package needs $glibc"; return; }
    ! is_older "${node_version#* }" "$glibc" ||
        add_incompatibility glibc "The package needs glibc $glibc, but this node has ${node_version#* }"
}

# Prints the libstdc++ that a program started here would load. The loader's cache lists the native library first.
find_libstdcxx() (
    set -f
    IFS=:
    for directory in ${LD_LIBRARY_PATH:-} ${CONDA_PREFIX:+"$CONDA_PREFIX/lib"}; do
        library=$directory/libstdc++.so.6
        case $directory in /*) [ ! -f "$library" ] || { printf '%s\n' "$library" && return; } ;; esac
    done
    unset IFS
    for word in $(/sbin/ldconfig -p 2>/dev/null); do
        case $word in /*/libstdc++.so.6) printf '%s\n' "$word" && return ;; esac
    done
)

# GCC gives the file the number of the newest version that it defines.
check_libstdcxx() {
    [ -n "$glibcxx" ] || return 0
    library=$(find_libstdcxx)
    resolved_library=$(realpath "$library" 2>/dev/null) || resolved_library=
    node_version=${resolved_library##*/libstdc++.so.6.0.}
    case $node_version in
    '' | *[!0-9]*) warn "libstdc++ was not checked: the package needs GLIBCXX_$glibcxx" && return ;;
    esac
    ! is_older "3.4.$node_version" "$glibcxx" ||
        add_incompatibility libstdcxx "The package needs GLIBCXX_$glibcxx, but $library has 3.4.$node_version"
}

# Sets $directory to $1, which is absolute, or else to the nearest above it that exists.
find_existing_ancestor() {
    directory=$1
    while [ -n "$directory" ] && ! path_exists "$directory"; do directory=${directory%/*}; done
    directory=${directory:-/}
}

check_access_and_space() {
    for required in "$vendors" "$state"; do
        find_existing_ancestor "$required"
        if [ ! -d "$directory" ] || [ ! -w "$directory" ]; then
            fail "$directory is not writable" \
                'Install as its owner, or into a directory of your own with --install-path='
        fi
    done
    available_kib=$(($(stat -f -c '%a * %S / 1024' "$directory")))
    [ "$available_kib" -ge "$disk_kib" ] ||
        fail "There is not enough space in $directory: $disk_kib KiB are needed, $available_kib are free"
}

# Whether the installed tree's version.info sets the flag $1.
has_installed_flag() { [ "$(head -c 4096 "$target/version.info" 2>/dev/null | find_field "$1" =)" = true ]; }

check_replacement() {
    path_exists "$target" || return 0
    if "$emulated" && ! has_installed_flag emulated; then
        fail "This package is emulated, and would replace a real install of $vendor" 'Build it with a CANN toolkit'
    fi
    if "$partial" && ! has_installed_flag partial; then
        add_incompatibility partial "The package is partial, and would replace a full install of $vendor"
    fi
}

# Prints the device and inode of each installed host library, in the format of /proc/PID/maps.
list_library_ids() {
    stat -c '%d %i' "$target"/op_api/lib/*.so "$target"/op_proto/lib/linux/*/*.so \
        "$target"/op_impl/ai_core/tbe/op_tiling/lib/linux/*/*.so 2>/dev/null | while read -r device inode; do
        printf ' %02x:%02x %s \n' $((device >> 8 & 4095)) $((device & 255 | device >> 20 << 8)) "$inode"
    done
}

# Whether the text $1 contains one of the lines in $2.
contains_any_line() {
    remainder=$2$newline
    while [ -n "$remainder" ]; do
        case $1 in *"${remainder%%"$newline"*}"*) return 0 ;; esac
        remainder=${remainder#*"$newline"}
    done
    return 1
}

# The device and inode find a library that a container sees under another path.
check_in_use() {
    [ -d "$target" ] || return 0
    patterns=$(printf ' %s/\n' "$(realpath "$target")" && list_library_ids)
    contains_any_line "$(cat /proc/[0-9]*/maps 2>/dev/null)" "$patterns" || return 0
    for process in /proc/[0-9]*; do
        if contains_any_line "$(cat "$process/maps" 2>/dev/null)" "$patterns"; then
            add_incompatibility in_use \
                "Process ${process#/proc/} has $vendor loaded, and would run its old tiling code with the new kernels"
            return
        fi
    done
}
