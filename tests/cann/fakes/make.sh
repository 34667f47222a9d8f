#!/bin/sh
# make.sh PREFIX RELEASE: lays out a fake toolkit as Huawei's installer would, and prints its root.
# `$PARTS` names a directory in which to keep the compiled parts for the next call.
set -eu
script_directory=$(dirname "$(realpath "$0")") prefix=$1 release=$2 arch=$(uname -m)-linux
source_digest=$(cat "$script_directory"/*.cpp "$script_directory"/include/register/* | sha256sum | cut -c 1-16)
parts=${PARTS:-$prefix/.parts}/$source_digest

if [ ! -d "$parts" ]; then
    staging=$parts.$$ cxx="g++ -Wall -Wextra -Werror -I$script_directory/include"
    mkdir -p "$staging/lib64"
    $cxx -shared -fPIC "$script_directory/register.cpp" -o "$staging/lib64/libregister.so"
    $cxx "$script_directory/definitions.cpp" "-L$staging/lib64" -lregister -ldl -o "$staging/definitions"
    for name in exe_graph nnopbase ascendcl; do g++ -shared -x c++ /dev/null -o "$staging/lib64/lib$name.so"; done
    for name in rt2_registry tiling_api aicpu_context base_ascend_protobuf; do
        echo '!<arch>' >"$staging/lib64/lib$name.a"
    done
    mv -T "$staging" "$parts" 2>/dev/null || rm -r "$staging"
fi

install_file() {
    mkdir -p "$(dirname "$root/$1")"
    cat >"$root/$1"
    chmod +x "$root/$1"
}

socs="'ascend310p': 'Ascend310P3',
'ascend910b': 'Ascend910B1',
'ascend910_93': 'Ascend910_9391',"
compiler=$release apis="dav_m200 dav_c220"
case $release in
8.[0-3].*)
    root=$prefix/ascend-toolkit/$release generation=classic driver=opc compiler=7.7.0.1.238
    util=tools/op_project_templates/ascendc/customize/cmake/util op_build=toolkit/tools/opbuild/op_build
    mkdir -p "$prefix/ascend-toolkit/latest/$arch"
    ln -sf "../../$release/$arch/ascend_toolkit_install.info" "$prefix/ascend-toolkit/latest/$arch/"
    ;;
*)
    root=$prefix/cann-$release generation=unified driver=asc_opc
    util=$arch/tikcpp/ascendc_kernel_cmake/fwk_modules/util op_build=tools/opbuild/op_build
    mkdir -p "$prefix"
    ln -sfn "cann-$release" "$prefix/cann"
    ;;
esac
case $release in
8.5.*) socs="$socs
'ascend910_95': 'Ascend910_9599'," ;;
9.*)
    socs="$socs
'ascend950': 'Ascend950PR_9599'," apis="$apis dav_c310"
    ;;
esac

printf 'package_name=Ascend-cann-toolkit\nversion=%s\n' "$release" | install_file "$arch/ascend_toolkit_install.info"
printf 'Version=%s\nversion_dir=%s\n' "$compiler" "$release" | install_file compiler/version.info
echo $generation | install_file generation
echo "SOC_MAP_EXT = {$socs}" | tee "$root/const_var.py" | install_file "$util/const_var.py"
install_file "$util/ascendc_impl_build.py" </dev/null
install_file "$arch/data/platform_config/Ascend910_95.ini" </dev/null
install_file tools/ccec_compiler/bin/bisheng <"$script_directory/bisheng.sh"
install_file bin/make <"$script_directory/make_fallback.sh"
install_file common.sh <"$script_directory/common.sh"
install_file "bin/$driver" <"$script_directory/opc.sh"
install_file "$op_build" <"$script_directory/op_build.sh"
printf '#!/bin/sh\nexec g++ "$@"\n' | install_file toolkit/toolchain/hcc/bin/aarch64-target-linux-gnu-g++
echo '{"BuiltIn": {}}' | install_file opp/built-in/op_impl/ai_core/tbe/config/ascend910b/aic-ascend910b-ops-info.json
for api in $apis; do mkdir -p "$root/$arch/ascendc/include/basic_api/impl/$api"; done
install_file "$arch/ascendc/include/highlevel_api/kernel_tiling/kernel_tiling.h" </dev/null
cp -R "$script_directory/include" "$parts/lib64" "$root/$arch/"
cp "$parts/definitions" "$root/"
ln -sfn "$arch/lib64" "$root/lib64"
echo "$root"
