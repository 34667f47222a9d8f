#!/usr/bin/env bash
# Times an emulated build of GammaAddRmsNorm's cell, and of the whole bundled matrix. Needs hyperfine and strace.
set -euo pipefail
binary=$(realpath "$1")
repository=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export OMNI_PACK_HOME="$scratch/home" OMNI_PACK_TOOLKITS=
unset OMNI_PACK_CACHE

mkdir "$scratch/workspace"
cd "$scratch/workspace"
cp -r "$repository"/{manifests,ops} .
sed 's/^version = .*/version = "1.0.0"/' "$repository/omni-pack.toml" >omni-pack.toml

time_command() { # name, runs, preparation, arguments of omni-pack
  hyperfine -N --style none --warmup 1 --runs "$2" --prepare "$3" --export-csv "$scratch/times.csv" -n run "'$binary' $4"
  awk -F, -v name="$1" 'NR == 2 { printf "%-52s %8.3f s wall %8.3f s CPU\n", name, $4, $5 + $6 }' "$scratch/times.csv"
}

build_cell="build --cann 8.1 --soc ascend950 --op gamma_add_rms_norm"
clear_cache="rm -rf '$scratch/home/cache' dist"
time_command "GammaAddRmsNorm's cell, empty cache" 3 "$clear_cache" "$build_cell"
time_command "  nothing changed" 50 true "$build_cell"
time_command "  after an edit of its kernel" 3 \
  "sh -c 'echo \"// edit\" >>ops/gamma_add_rms_norm/op_kernel/gamma_add_rms_norm.cpp'" "$build_cell"
read -ra arguments <<<"$build_cell"
strace -f -qq -e trace=execve -o "$scratch/calls" "$binary" "${arguments[@]}" >/dev/null 2>&1
echo "  child processes with nothing changed: $(($(grep -c execve "$scratch/calls") - 1))"
time_command "Every operator in all six cells, empty cache" 1 "$clear_cache" build
time_command "  nothing changed" 20 true build
time_command "  check" 50 true check
