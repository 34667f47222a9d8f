#!/bin/sh
# `make -f FILE` for the driver's makefiles: the system's if there is one, or else the recipes in parallel.
set -eu
[ ! -x /usr/bin/make ] || exec /usr/bin/make "$@"
sed -n 's/^\t//p' "$2" | xargs -d '\n' -n 1 -P "${MAKEFLAGS#-j}" sh -c
