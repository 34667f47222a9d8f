# shellcheck shell=sh disable=SC2034,SC2154 # A test checks the script whole, as it ships.
# Resolves the install root and the state directory.

is_separate_mount() {
    [ "$(stat -c %d "$root/.")" = "$(stat -c %d "$vendors/.")" ] || return 0
    escaped_path=$(replace_text "$(replace_text "$(realpath "$vendors")" "\\" '\134')" ' ' '\040')
    case $(cat /proc/self/mountinfo 2>/dev/null) in *" $escaped_path "*) ;; *) return 1 ;; esac
}

resolve_root() {
    register=false
    root=$install_path
    custom_opp_path=${ASCEND_CUSTOM_OPP_PATH:-}
    # The runtime reads this variable as a list of vendors' directories, and the stock installer as one root.
    remainder=$custom_opp_path:
    while [ -z "$root" ] && [ -n "$remainder" ]; do
        entry=${remainder%%:*} remainder=${remainder#*:}
        case ${entry%/} in /*/vendors/"$vendor") root=${entry%/vendors/*} ;; esac
    done
    if [ -z "$root" ]; then
        register=true
        case $custom_opp_path in '' | *:* | */vendors/*) root=${ASCEND_OPP_PATH:-} ;; *) root=$custom_opp_path ;; esac
    fi
    case $root in
    '') fail 'No install path: --install-path and ASCEND_OPP_PATH are not set' \
        "Pass --install-path=, or source CANN's set_env.sh" ;;
    *:* | *"$newline"*) fail \
        "The install path $root contains a colon or a line break, which CANN's path lists do not support" ;;
    /*) ;;
    *) fail "The install path $root must be absolute" ;;
    esac
    while [ "$root" != / ] && [ "$root" != "${root%/}" ]; do root=${root%/}; done
    ancestor=$root
    while [ -n "$ancestor" ]; do
        case $ancestor in */vendors)
            for info in "$ancestor"/*/version.info; do
                [ ! -f "$info" ] || fail "The install path $root is inside a vendors/ directory" \
                    "Pass the parent of vendors/: ${ancestor%/*}"
            done ;;
        esac
        ancestor=${ancestor%/*}
    done
    vendors=$root/vendors
    target=$vendors/$vendor
    # A rename cannot leave its file system, and some sites let users write to vendors/ alone.
    state=$root/.omni-pack
    if [ -d "$vendors/.omni-pack" ]; then
        state=$vendors/.omni-pack
    elif [ ! -d "$state" ] && [ -d "$vendors" ]; then
        if [ ! -w "$root" ] || is_separate_mount; then state=$vendors/.omni-pack; fi
    fi
    vendor_state=$state/vendors/$vendor
}
