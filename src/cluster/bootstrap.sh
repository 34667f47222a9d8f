#!/bin/sh
# Starts the node program, after receiving it if it is not cached. The controller writes this to the stdin of `sh`, which
# reads to the closing brace before it runs anything. After that, each side sends only when the other has replied.
{
    set -eu
    printf '\nomni-pack: machine %s %s\n' "$(uname -m)" "$(getconf GNU_LIBC_VERSION 2>/dev/null)"
    IFS=' ' read -r protocol_version cache_key size_bytes
    IFS= read -r cache_directory

    cache_directory=${cache_directory:-${OMNI_PACK_CACHE:-${OMNI_PACK_HOME:+$OMNI_PACK_HOME/cache}}}
    directory=${cache_directory:-${XDG_CACHE_HOME:-$HOME/.cache}/omni-pack}/node
    prefix=$directory/omni-pack-node-v$protocol_version-$cache_key
    has_size() { [ -f "$1" ] && [ "$(wc -c <"$1")" -eq "$2" ]; }

    # shellcheck disable=SC2174 # Only the last directory is private.
    mkdir -p -m 700 "$directory"
    # shellcheck disable=SC3067 # dash, bash and BusyBox all have it.
    [ -O "$directory" ] || { echo "$directory belongs to another user" >&2 && exit 1; }
    # A cached program's name ends in its size, which detects a truncated file.
    program=
    for cached_program in "$prefix"-*; do
        if has_size "$cached_program" "${cached_program##*-}"; then program=$cached_program; fi
    done
    if [ -z "$program" ]; then
        find "$directory" -maxdepth 1 -name 'omni-pack-*' -mtime +7 -exec rm -rf {} + 2>/dev/null || true
        partial_file=$(mktemp "$directory/omni-pack-part.XXXXXX")
        trap 'rm -f "$partial_file"' EXIT
        # `>` would truncate the file, and ext4 then flushes it to disk at once, ahead of the package.
        if command -v zstd >/dev/null; then
            echo 'omni-pack: send zstd'
            read -r compressed_bytes
            echo 'omni-pack: send'
            head -c "$compressed_bytes" | zstd -dq >>"$partial_file"
        else
            echo 'omni-pack: send'
            head -c "$size_bytes" >>"$partial_file"
        fi
        has_size "$partial_file" "$size_bytes"
        chmod 700 "$partial_file"
        # Cache only a program that starts and implements this protocol version, because later runs reuse it.
        greeting=$(exec "$partial_file" cluster agent </dev/null)
        if [ "${greeting##*: }" != "ready $protocol_version" ]; then
            echo 'omni-pack: protocol mismatch'
            exit 1
        fi
        program=$prefix-$size_bytes
        mv -f "$partial_file" "$program"
    fi
    # The driver installs `npu-smi` in one of these.
    export PATH="$PATH:/usr/local/bin:/usr/local/sbin"
    exec "$program" cluster agent
}
