#!/usr/bin/env bash
# Several processes of one job on this machine. With GPUs, each takes its own.
#   PROCESSES=2 launch/local.sh d2tjax train --data menu.csv --out runs/menu
set -uo pipefail
# d2tjax launch puts its settings here.

export JAX_COORDINATOR_ADDRESS=127.0.0.1:${PORT:-29500}
export JAX_COORDINATOR_BIND_ADDRESS=$JAX_COORDINATOR_ADDRESS
count=${PROCESSES:-2}

trap 'jobs -p | xargs kill -TERM 2>/dev/null' INT TERM

for ((index = 0; index < count; index++)); do
  D2TJAX_HOSTS=$index/$count D2TJAX_WORKER=$index JAX_LOCAL_DEVICE_IDS=$index "$@" &
done

status=0
for process in $(jobs -p); do
  # A signal ends a wait, but not the process that is waited for.
  until wait "$process"; code=$?; ! kill -0 "$process" 2>/dev/null; do :; done
  ((code == 0)) || status=$code
done
exit "$status"
