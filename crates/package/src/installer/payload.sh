# shellcheck shell=sh disable=SC2034,SC2154 # A test checks the script whole, as it ships.
# Reads, checks and unpacks the payload.

# Prints the $size bytes at $offset.
read_part() {
    dd bs=256K iflag=skip_bytes,count_bytes skip="$((header_size + offset))" count="$size" \
        status=none <"$package_path"
}
# A pipeline hides the failure of its first commands, so the blanks pass it on to tar as a bad header.
decompress_part() { read_part | "$compression" -dc || printf '%2000s' '' 2>/dev/null; }
untar() { offset=0 size=$payload_size && decompress_part | tar "$@"; }

# Runs a command for all parts at once, since gzip uses one core, with the digests of the part and of its names as last
# arguments. Fails unless each succeeds; $parts_output is what they print.
for_each_part() {
    parts_output=$(printf '%s\n' "$parts" | {
        while read -r offset size sha256 names_sha256; do
            { "$@" "$sha256" "$names_sha256" && echo "<$offset>"; } &
        done
        wait
    })
    printf '%s\n' "$parts" | while read -r offset _; do
        case $parts_output in *"<$offset>"*) ;; *) exit 1 ;; esac
    done
}

# shellcheck disable=SC2317 # for_each_part calls it.
is_part_intact() { [ "$(read_part | sha256sum)" = "$1  -" ]; }

check_payload() {
    header_size=$(head -n "$header_lines" <"$package_path" | wc -c)
    if [ "$(wc -c <"$package_path")" -ne "$((header_size + payload_size))" ] || ! for_each_part is_part_intact; then
        fail_damaged 'its payload does not match its checksum'
    fi
    has_command "$compression" ||
        fail "This package needs the program $compression" 'Or install it with omni-pack install'
}

# Runs tar with the flags $2 in the directory $1. `tar -C` would read backslashes in the directory's name as escapes.
# shellcheck disable=SC2317 # for_each_part calls it.
untar_part() {
    names=$(decompress_part | (cd -- "$1" &&
        tar "$2" - -b 128 --no-same-owner --quoting-style=literal --transform='s,^packages/vendors/[^/]*/,,S')) ||
        return 1
    [ "$(printf '%s\n' "$names" | sha256sum)" = "$4  -" ] || echo unlisted
}

untar_parts() {
    for_each_part untar_part "$@" || return 1
    case $parts_output in *unlisted*) fail_damaged 'its payload entries differ from its metadata' ;; esac
}

# Writes the vendor's files into the directory $1. Two runs of tar fail if both make the same directory.
unpack_payload() {
    # shellcheck disable=SC2086 # One directory a line.
    mkdir -p -- "$1" && (cd -- "$1" && set -f && IFS=$newline && mkdir -p $shared_directories) && untar_parts "$1" -xvmf
}
