#!/bin/bash
# The time of one small aclnn call on the emulator: tiling, launch and synchronisation, from a C++ program.
# Usage: emulator_call.sh OMNI_PACK
set -euo pipefail

binary=$(realpath "$1")
tests=$(realpath "$(dirname "$0")/../tests/emulator_host")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export OMNI_PACK_HOME=$scratch/home
cp -R "$tests/workspace" "$scratch"
cd "$scratch/workspace"

{
    "$binary" build --emulate
    "$binary" emulator --soc ascend910b --out cann
    sh dist/*.run --install-path="$PWD"
} > log 2>&1 || { cat log; exit 1; }
api=$PWD/vendors/omni/op_api
g++ -O2 "$tests/caller.cpp" -o caller -Icann/include -I"$api/include" -Lcann/lib64 -L"$api/lib" \
    -lcust_opapi -lnnopbase -lascendcl
OMNI_PACK_BINARY=$binary ASCEND_CUSTOM_OPP_PATH=$PWD/vendors/omni LD_LIBRARY_PATH=cann/lib64:$api/lib ./caller time
