#!/bin/sh
# A fake of `op_build LIBRARY DIRECTORY`.
set -eu
# shellcheck source=tests/cann/fakes/common.sh
. "$ASCEND_HOME_PATH/common.sh"

assert_equal "the number of arguments" $# 2
[ -d "$2" ] || exit_with_error "$2 does not exist"
[ "$behavior" != op_build-writes-nothing ] || exit 0
lines=$("$root/definitions" "$1" | grep ' ' || true)
case $lines in *" of "*) exit_with_error "the library registers $lines" ;; esac
[ -n "$lines" ] || exit_with_error "No operator is registered!"
cd "$2"

echo "$lines" | cut -d ' ' -f 1,2 | uniq | while read -r type soc; do
    operator_lines=$(echo "$lines" | sed -n "s/^$type $soc //p")
    {
        printf '[%s]\n%s\n' "$type" "$operator_lines"
        printf '%s\n' prebuildPattern.value=Opaque coreType.value=AiCore "opInterface.value=$(to_snake_case "$type")"
        case $operator_lines in *opFile.value*) ;; *) echo "opFile.value=$(to_snake_case "$type")" ;; esac
        [ "$generation" = classic ] || echo addedByThisRelease.flag=true
    } >>"aic-$soc-ops-info.ini"
done

for type in $(echo "$lines" | cut -d ' ' -f 1 | uniq); do
    echo "op_build $type" >>"$root/trace"
    name=$(to_snake_case "$type")
    api=${OPS_PROJECT_NAME}_$name
    : >"$api.h"
    : >"$api.cpp"
    if [ "$OPS_ACLNN_GEN" = 1 ]; then
        echo "#include \"$api.h\"" >"$api.cpp"
        tensors=$(echo "$lines" | sed -n "s/^$type [^ ]* \([a-z]*put[0-9]*\)\.name=.*/struct aclTensor *\1,/p" | sort -u)
        for function in "$type()" "${type}GetWorkspaceSize($tensors unsigned long *size, void **executor)"; do
            echo "extern \"C\" __attribute__((visibility(\"default\"))) int $OPS_PROJECT_NAME$function;" >>"$api.h"
            echo "int $OPS_PROJECT_NAME$function { return 0; }" >>"$api.cpp"
        done
    fi
    if [ "$generation" = classic ]; then proto=op_proto extension=cc; else proto=${name}_proto extension=cpp; fi
    guard=$(echo "${proto}_H_" | tr '[:lower:]' '[:upper:]')
    printf '#ifndef %s\n#define %s\nstruct Prototype%s {};\n#endif\n' "$guard" "$guard" "$type" >"$proto.h"
    printf '#include "%s.h"\nPrototype%s prototype%s;\n' "$proto" "$type" "$type" >"$proto.$extension"
done
