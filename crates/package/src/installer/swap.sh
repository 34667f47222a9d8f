# shellcheck shell=sh disable=SC2034,SC2154 # A test checks the script whole, as it ships.
# The lock, the staged tree, the swap and the earlier versions.

# flock, where there is one, is released when its holder exits. The link excludes installers that lack it.
try_lock() {
    mkdir -p "$state" || exit 1
    lock_kind=plain
    if has_command flock; then
        exec 9>>"$state/lock"
        if flock 9; then lock_kind=flock; fi
        # The previous holder may have removed the lock file.
        [ "$(stat -c %i - <&9)" = "$(stat -c %i "$state/lock" 2>/dev/null)" ] || return 1
    fi
    if [ -L "$state/holder" ] && holder=$(readlink "$state/holder"); then
        [ "$lock_kind ${holder% *}" = 'flock flock' ] ||
            [ ! -d "/proc/${holder#* }" ] || [ "${holder#* }" = $$ ] || return 1
        rm -f "$state/holder"
    fi
    link_error=$(ln -sT "$lock_kind $$" "$state/holder" 2>&1) && return
    case $link_error in *': File exists' | *': No such file or directory') return 1 ;; *) fail "$link_error" ;; esac
}

acquire_lock() {
    find_existing_ancestor "$vendor_state/history"
    existing_ancestor=$directory is_swapped=false
    until try_lock; do sleep 0.1; done
    trap release_lock EXIT
    trap 'exit 15' HUP INT TERM
    mkdir -p "$vendor_state/history"
}

# Removes the directory $1 and those above it, as far as they are empty and new.
# shellcheck disable=SC2317 # The trap calls it.
remove_new_directories() (
    directory=$1
    while [ "$directory" != "$existing_ancestor" ] && rmdir "$directory" 2>/dev/null; do directory=${directory%/*}; done
)

# An install that fails before its swap leaves the root unchanged.
# shellcheck disable=SC2317 # The trap calls it.
release_lock() {
    trap '' HUP INT TERM
    recover_interrupted_swap
    remove_tree "$vendor_state/staged"
    "$is_swapped" || remove_new_directories "$vendor_state/history"
    rm -f "$state/holder"
    case $is_swapped:$existing_ancestor/ in true:* | *:"$state"/*) return ;; esac
    # Without the flock, another installer could be holding the file by now.
    [ "$lock_kind" = plain ] || rm -f "$state/lock"
    remove_new_directories "$state"
}

remove_tree() {
    path_exists "$1" || return 0
    [ -L "$1" ] || chmod -R u+rwX "$1"
    rm -rf "$1"
}

# Prints the numbers of the trees in the state directory $1, highest first.
list_trees() {
    for entry in "$vendor_state/$1"/*; do ! path_exists "$entry" || echo "${entry##*/}"; done | sort -rn
}

# Moves the tree $2 to the next number in the state directory $1, and sets $appended_tree to that path.
append_tree() {
    highest_number=$(list_trees "$1" | head -n 1)
    appended_tree=$vendor_state/$1/$((${highest_number:-0} + 1))
    mv -T "$2" "$appended_tree"
}

push_history() { append_tree history "$1"; }

# Whether another installer created the tree $1, or copied its own files, version.info included, over a package's.
is_foreign() {
    path_exists "$1" || return 1
    [ -f "$1/.omni-pack/package.json" ] || return 0
    [ -f "$1/version.info" ] || return 1
    digest=$(sha256sum <"$1/version.info")
    case $(cat "$1/.omni-pack/package.json") in *"${digest%% *}"*) return 1 ;; esac
}

preserve_foreign() {
    mkdir -p "$vendor_state/foreign"
    append_tree foreign "$1"
    warn "The replaced tree is another installer's, and is kept in $appended_tree"
}

# Finishes or undoes the swap of an installer that was killed.
recover_interrupted_swap() {
    if [ -f "$vendor_state/swapping" ]; then
        inode=$(stat -c %i "$vendor_state/staged" 2>/dev/null) || inode=none
        [ "$inode" != "$(cat "$vendor_state/swapping")" ] || push_history "$vendor_state/staged"
        rm "$vendor_state/swapping"
    fi
    path_exists "$vendor_state/outgoing" || return 0
    if path_exists "$target"; then
        push_history "$vendor_state/outgoing"
    else
        mv -T "$vendor_state/outgoing" "$target"
    fi
}

# shellcheck disable=SC2016 # It prints shell code.
print_export() {
    printf 'case ":${%s:-}:" in\n*:%s:*) ;;\n*) export %s=%s"${%s:+:$%s}" ;;\nesac\n' \
        "$1" "$(quote_word "$2")" "$1" "$(quote_word "$2")" "$1" "$1"
}

stage_tree() {
    staged=$vendor_state/staged
    remove_tree "$staged"
    mkdir -p "$staged/.omni-pack" "$staged/bin"
    unpack_payload "$staged" || fail 'Unpacking failed; nothing was changed'
    print_metadata >"$staged/.omni-pack/package.json"
    printf '{"format":1,"signer":null,"overrides":[%s]}\n' "$overrides" >"$staged/.omni-pack/receipt.json"
    {
        echo '#!/bin/bash'
        print_export ASCEND_CUSTOM_OPP_PATH "$target"
        print_export LD_LIBRARY_PATH "$target/op_api/lib"
    } >"$staged/bin/set_env.bash"
    chmod 755 "$staged/bin/set_env.bash"
    sync -f "$staged" 2>/dev/null || sync
}

swap_tree() {
    is_swapped=true
    [ -d "$vendors" ] || mkdir "$vendors"
    if path_exists "$target"; then
        [ -L "$target" ] || [ -w "$target" ] || chmod u+w "$target"
        mv -T "$target" "$vendor_state/outgoing"
    fi
    mv -T "$staged" "$target"
    record=.omni-pack/package.json
    if [ -f "$vendor_state/outgoing/$record" ] &&
        [ "$(sha256sum <"$vendor_state/outgoing/$record")" = "$(sha256sum <"$target/$record")" ]; then
        if is_foreign "$vendor_state/outgoing"; then
            preserve_foreign "$vendor_state/outgoing"
        else
            if is_foreign "$vendor_state/undone"; then preserve_foreign "$vendor_state/undone"; fi
            remove_tree "$vendor_state/undone"
            mv -T "$vendor_state/outgoing" "$vendor_state/undone"
        fi
    fi
    recover_interrupted_swap
    sync "$vendors" 2>/dev/null || sync
}

# Keeps three earlier versions, and every tree that no package could restore.
prune_history() {
    for entry in $(list_trees history | tail -n +4); do
        if ! is_foreign "$vendor_state/history/$entry"; then
            remove_tree "$vendor_state/trash"
            mv -T "$vendor_state/history/$entry" "$vendor_state/trash"
            remove_tree "$vendor_state/trash"
        fi
    done
}
