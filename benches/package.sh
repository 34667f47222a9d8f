#!/usr/bin/env bash
# Packs and installs a published vendor tree, side by side with makeself and an installer that copies.
# usage: benches/package.sh OMNI_PACK [TREE]   TREE defaults to the one that `.ci/checks/package install` fetches.
set -euo pipefail
omni_pack=$(realpath "$1")
script_directory=$(realpath "$(dirname "$0")")
source_tree=$(realpath "${2:-${CI_TOOLS:-$HOME/.cache/omni-pack-ci}/vllm-ascend/custom_transformer}")
vendor=$(basename "$source_tree")
run_count=${RUNS:-7}
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cd "$work_directory"
export OMNI_PACK_HOME=$work_directory/home TMPDIR=$work_directory
unset OMNI_PACK_CACHE ASCEND_HOME_PATH ASCEND_OPP_PATH ASCEND_CUSTOM_OPP_PATH

# Both packers get the tree as a build leaves it: with the link that the wheel turned into a copy.
tree=stock/packages/vendors/$vendor
mkdir -p stock/packages/vendors
cp -r "$source_tree" "$tree"
(cd "$tree/op_impl/ai_core/tbe/op_tiling" && ln -sf lib/linux/*/libcust_opmaster_rt2.0.so liboptiling.so)
cat >stock/install.sh <<'INSTALLER'
#!/bin/sh
mkdir -p "$1/vendors" && cp -r packages/vendors/. "$1/vendors/"
INSTALLER
chmod +x stock/install.sh

# Prints a row, and compares it with the last row whose name starts with "makeself".
time_command() {
  hyperfine --style none --warmup 1 --runs "$run_count" --prepare "$2; sync" \
    --export-csv times.csv -n row "${preload:+LD_PRELOAD=$preload }$3" 2>/dev/null
  read -r wall cpu < <(awk -F, 'NR == 2 { print $4, $5 + $6 }' times.csv)
  if [[ $1 == makeself* ]]; then base_wall=$wall; fi
  awk -v name="$1" -v wall="$wall" -v cpu="$cpu" -v base="$base_wall" \
    'BEGIN { printf "%-32s %7.3f s wall %7.3f s CPU %6.1f x\n", name, wall, cpu, base / wall }'
}

# Appends a byte to a source file of one operator, and to the description of one of its kernels.
kernel_json=$(find "$tree" -path '*/kernel/ascend*/*.json' | sort | awk '{ paths[NR] = $0 } END { print paths[int(NR / 2)] }')
kernel_source=$(find "$tree" -name '*.cpp' | sort | awk 'NR == 1')
edit_operator="echo >>$kernel_json && echo >>$kernel_source"

time_pack_and_install() {
  time_command "makeself: pack" "rm -f stock.run" \
    "makeself --quiet --tar-format posix --gzip --complevel 4 --nomd5 --sha256 stock stock.run version:1.0 ./install.sh"
  for compression in gzip zstd; do
    pack_command="'$omni_pack' pack $tree --compression $compression --out $compression"
    time_command "omni-pack pack, $compression" "rm -rf $compression home/cache" "$pack_command"
    time_command "  repack after an edit" "$edit_operator" "$pack_command"
  done
  time_command "makeself: install" "rm -rf opp" "sh stock.run --quiet -- $work_directory/opp"
  for compression in gzip zstd; do
    time_command "omni-pack install, $compression" "rm -rf opp" \
      "'$omni_pack' install $compression --force --install-path opp"
    time_command "sh PACKAGE.run, $compression" "rm -rf opp" \
      "sh $compression/*.run --quiet --force --install-path=$work_directory/opp"
  done
}

echo "$(find "$tree" -type f | wc -l) files, $(du -sm "$tree" | cut -f 1) MiB, $(nproc) cores; medians of $run_count runs"
preload=
time_pack_and_install
if grep -qw sha_ni /proc/cpuinfo && grep -qw cpuid_fault /proc/cpuinfo; then
  echo "Without SHA instructions:"
  g++ -O1 -shared -fPIC -Wl,--as-needed "$script_directory/hide_sha.cpp" -o hide_sha.so
  preload=$work_directory/hide_sha.so
  time_pack_and_install
else
  echo "No rows without SHA instructions: /proc/cpuinfo lacks sha_ni or cpuid_fault"
fi
stat -c '%s %n' stock.run gzip/*.run zstd/*.run |
  awk 'NR == 1 { base = $1 } { sub("/.*", "", $2); printf "%-10s %10d bytes %6.3f x\n", $2, $1, $1 / base }'

echo "Ten times the tree:"
cp -r "$tree" large
for copy in 1 2 3 4 5 6 7 8 9; do cp -r "$tree" "large/copy$copy"; done
measure_peak_memory() {
  python3 -c '
import resource, subprocess, sys, time
start = time.time()
subprocess.run(sys.argv[2:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
cpu = usage.ru_utime + usage.ru_stime
print(f"{sys.argv[1]:32} {time.time() - start:7.3f} s wall {cpu:7.3f} s CPU {usage.ru_maxrss >> 10:6} MiB")' "$@"
}
for compression in gzip zstd; do
  rm -rf opp out home/cache && sync
  measure_peak_memory "omni-pack pack, $compression" "$omni_pack" pack large --compression "$compression" --out out
  sync
  measure_peak_memory "sh PACKAGE.run, $compression" sh out/*.run --force --install-path="$work_directory/opp"
  rm -rf opp && sync
  measure_peak_memory "omni-pack install, $compression" "$omni_pack" install out --force --install-path opp
done

time_other_commands() {
  echo "$1:"
  rm -rf opp old new
  for version in old:1.0.0 new:2.0.0; do
    "$omni_pack" pack "$2" --vendor acme --version "${version#*:}" --out "${version%:*}" >/dev/null 2>&1
    "$omni_pack" install "${version%:*}" --force --install-path opp >/dev/null 2>&1
  done
  sync
  measure_peak_memory inspect "$omni_pack" inspect new/*.run
  measure_peak_memory diff "$omni_pack" diff old/*.run new/*.run
  measure_peak_memory sign "$omni_pack" sign new/*.run
  for command in status doctor "rollback acme" "uninstall acme --purge"; do
    # shellcheck disable=SC2086 # A command is several words.
    measure_peak_memory "$command" "$omni_pack" $command --install-path opp
  done
}
time_other_commands "The other commands, on the tree" "$tree"
time_other_commands "And on ten times the tree" large
