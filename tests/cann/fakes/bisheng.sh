#!/bin/sh
# A fake of the device compiler, which compiles plain C++. `$root/compiles` gets a line for each object:
# the tiling key, and the number of compiles that were running.
set -eu
root=$ASCEND_HOME_PATH behavior='' key='' mode=compile
[ ! -f "$root/play" ] || read -r behavior <"$root/play" || true

for argument; do
    shift
    case $argument in
    --cce-*) continue ;;
    -E | -fsyntax-only) mode=frontend ;;
    -DTILING_KEY_VAR=*) key=${argument#*=} key=${key%UL} ;;
    esac
    set -- "$@" "$argument"
done
[ $mode = compile ] || exec g++ "$@"

count_arguments() {
    running_count=$#
}

mkdir -p "$root/running"
: >"$root/running/$$"
trap 'rm -f "$root/running/$$"' EXIT
count_arguments "$root"/running/*
echo "$key $running_count" >>"$root/compiles"
case $behavior in
"overlaps "*)
    # A barrier, which opens permanently once that many compiles run concurrently.
    [ "$running_count" -lt "${behavior#overlaps }" ] || : >"$root/overlapped"
    until [ -e "$root/overlapped" ]; do sleep 0.05; done
    ;;
"hangs-on-key $key") sleep 600 ;;
compiler-killed-once) if mkdir "$root/killed" 2>/dev/null; then rm "$root/running/$$" && kill -s KILL $$; fi ;;
esac
g++ "$@"
