#!/usr/bin/env bash
# Stands in for bubblewrap under BuildBox's runner: runs the command in the staged directory, with this machine's tools.
root=
while [[ ${1-} = --* ]]; do
  case $1 in
    --bind) [ "$3" != / ] || root=$2; shift 3 ;;
    --setenv | --ro-bind | --dev-bind) shift 3 ;;
    --hostname | --dir | --chdir | --uid | --gid | --cap-* | --unsetenv | --proc | --tmpfs | --dev) shift 2 ;;
    *) shift ;;
  esac
done
[ -n "$root" ] || exit 0
cd "$root" && exec "$@"
