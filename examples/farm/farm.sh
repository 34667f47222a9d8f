#!/usr/bin/env bash
# Starts and stops the parts of a small farm, from the directory that `install.sh` filled.
#
#   farm.sh DIR server                              BuildGrid and its database
#   farm.sh DIR worker NAME JOBS PROPERTY=VALUE...  a worker that runs JOBS actions at once
#   farm.sh DIR stop                                all that was started from DIR
#
# FARM_ADDRESS is where the server listens and workers find it. Whoever reaches it can run commands on the workers.
set -euo pipefail

print_usage() { sed -n '4,6s/^# */usage: /p' "$0" >&2; exit 2; }
[ $# -ge 2 ] || print_usage
dir=$(realpath "$1")
script_directory=$(realpath "$(dirname "$0")")
address=${FARM_ADDRESS:-127.0.0.1:50051}
mkdir -p "$dir/run"

start_background() { # name, command...
  if is_running "$dir/run/$1.pid"; then echo "$1 is already running" >&2; exit 1; fi
  setsid "${@:2}" </dev/null >"$dir/run/$1.log" 2>&1 &
  echo $! >"$dir/run/$1.pid"
}

# A PID may be reused after its process exits, so also check that the command line contains `$dir`.
is_running() { [ -f "$1" ] && grep -qsF "$dir/" "/proc/$(cat "$1")/cmdline"; }

# PostgreSQL refuses to run as root.
run_postgres() {
  local as_user=()
  [ "$(id -u)" != 0 ] || as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
  (cd "$dir/database" && "${as_user[@]}" "$dir/conda/bin/$1" -D "$dir/database/data" "${@:2}" >/dev/null)
}

start_server() {
  # The database has no password, so it listens only on a socket in a private directory.
  local database="postgresql://farm@/postgres?host=$dir/database"
  if [ ! -d "$dir/database/data" ]; then
    install -d -m 700 "$dir/database"
    [ "$(id -u)" != 0 ] || chown nobody "$dir/database"
    run_postgres initdb -U farm -A trust
  fi
  run_postgres pg_ctl status || run_postgres pg_ctl start -w -l log -o "-h '' -k '$dir/database'"
  "$dir/conda/bin/bgd" migrate apply "$database" >"$dir/run/migrate.log" 2>&1
  sed "s|@ADDRESS@|$address|; s|@DATABASE@|$database|; s|@DIR@|$dir|" "$script_directory/server.yml" \
    >"$dir/run/server.yml"
  start_background server "$dir/conda/bin/bgd" server start "$dir/run/server.yml"
  until sleep 1 && (: <>"/dev/tcp/${address%:*}/${address##*:}") 2>/dev/null; do
    is_running "$dir/run/server.pid" || { cat "$dir/run/server.log" >&2; exit 1; }
  done
  echo "The server listens at grpc://$address"
}

start_worker() {
  [ $# -ge 3 ] || print_usage
  command -v omni-pack >/dev/null || { echo "A worker needs omni-pack on its PATH" >&2; exit 1; }
  local isa=x86-64
  [ "$(uname -m)" != aarch64 ] || isa=arm-a64
  local properties=(OSFamily=linux "ISA=$isa" "${@:3}")
  start_background "worker-$1" "$dir/bin/buildbox-worker" --remote="http://$address" --concurrent-jobs="$2" \
    --buildbox-run="$dir/bin/buildbox-run-hosttools" --runner-arg=--disable-localcas --max-wait-time=10 \
    --retry-limit=10 "${properties[@]/#/--platform=}" "$1"
  echo "The worker $1 logs to $dir/run/worker-$1.log"
}

stop_processes() { # PID files
  local file
  for file; do if is_running "$file"; then kill "$(cat "$file")"; fi; done
  for file; do
    for _ in {1..50}; do if is_running "$file"; then sleep 0.1; fi; done
    if is_running "$file"; then kill -KILL -- "-$(cat "$file")"; fi
    rm -f "$file"
  done
}

case $2 in
  server) start_server ;;
  worker) start_worker "${@:3}" ;;
  stop)
    stop_processes "$dir"/run/worker-*.pid
    stop_processes "$dir/run/server.pid"
    if [ -f "$dir/database/data/postmaster.pid" ]; then run_postgres pg_ctl stop -m fast; fi
    ;;
  *) print_usage ;;
esac
