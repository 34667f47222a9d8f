#!/usr/bin/env bash
# Installs BuildGrid, PostgreSQL and the BuildBox worker into one directory, and changes nothing outside it.
# Needs Debian or a system with its `apt-get` and keyring, and `micromamba`.
set -euo pipefail

[ $# = 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
mkdir -p "$1/bin"
dir=$(realpath "$1")

micromamba create -q -y -p "$dir/conda" -c conda-forge python=3.12 pip postgresql
"$dir/conda/bin/python" -m pip install -q --root-user-action=ignore 'buildgrid[database]==0.8.16'

# Only Debian sid has BuildBox. It is unpacked with its own C library, and never joins the system's sources.
mkdir -p "$dir"/apt/{lists,cache/archives}/partial
: >"$dir/apt/status"
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
mirror=${DEBIAN_MIRROR:-${mirror:?run apt-get update, or set DEBIAN_MIRROR}}
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$dir/apt/sid.list"
run_sid_apt() {
  apt-get -qq -o Dir::Etc::sourcelist="$dir/apt/sid.list" -o Dir::Etc::sourceparts=/dev/null \
    -o Dir::State::lists="$dir/apt/lists" -o Dir::State::status="$dir/apt/status" -o Dir::Cache="$dir/apt/cache" \
    -o Debug::NoLocking=true "$@"
}
run_sid_apt update
run_sid_apt --no-install-recommends --download-only install buildbox
for package in "$dir"/apt/cache/archives/*.deb; do dpkg-deb -x "$package" "$dir/sid"; done

libraries="$dir/sid/usr/lib/$(uname -m)-linux-gnu"
loader=$(find "$libraries" -maxdepth 1 -name 'ld-linux-*')
for tool in buildbox-worker buildbox-run-hosttools buildbox-casd; do
  printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' "$loader" "$libraries" "$dir/sid/usr/bin/$tool" \
    >"$dir/bin/$tool"
  chmod +x "$dir/bin/$tool"
done
echo "Installed in $dir"
