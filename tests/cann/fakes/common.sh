# shellcheck shell=sh
# What the fake's programs share. `$root/play` names a failure to simulate; `$root/trace` gets a line for each run.
# shellcheck disable=SC2034,SC3013 # the programs use these variables; every sh has `-ef`

root=$ASCEND_HOME_PATH
read -r generation <"$root/generation"
behavior=
[ ! -f "$root/play" ] || read -r behavior <"$root/play" || true

exit_with_error() {
    echo "[ERROR] fake: $*"
    exit 64
}

assert_equal() {
    [ "$2" = "$3" ] || exit_with_error "$1 is '$2', and should be '$3'"
}

assert_list_contains() {
    case ":$2:" in *":$3:"*) ;; *) exit_with_error "$1 lacks $3" ;; esac
}

to_snake_case() {
    echo "$1" | sed 's/\([a-z0-9]\)\([A-Z]\)/\1_\2/g' | tr '[:upper:]' '[:lower:]'
}

# The documented environment of a toolkit, and no other variable that affects it.
case "$0" in "$root"/*) ;; *) exit_with_error "$0 was run with the environment of $root" ;; esac
assert_equal ASCEND_TOOLKIT_HOME "$ASCEND_TOOLKIT_HOME" "$root"
assert_equal ASCEND_AICPU_PATH "$ASCEND_AICPU_PATH" "$root"
assert_equal TOOLCHAIN_HOME "$TOOLCHAIN_HOME" "$root/toolkit"
[ "$ASCEND_OPP_PATH/built-in" -ef "$root/opp/built-in" ] || exit_with_error "ASCEND_OPP_PATH is $ASCEND_OPP_PATH"
assert_list_contains PATH "$PATH" "$root/bin"
assert_list_contains PATH "$PATH" "$root/tools/ccec_compiler/bin"
assert_list_contains PYTHONPATH "$PYTHONPATH" "$root/python/site-packages"
assert_list_contains LD_LIBRARY_PATH "$LD_LIBRARY_PATH" "$root/lib64"
assert_equal "a variable for parallel compiles" "${TILINGKEY_PARALLEL_JOB-}${ASCENDC_PAR_COMPILE_JOB-}" ""
assert_equal "a variable that must stay unset" \
    "${ASCENDC_CCACHE_EXECUTABLE-}${ASCENDC_BUILD_LOG_DIR-}${BUILD_BUILTIN_OPP-}" ""
