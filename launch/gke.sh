#!/usr/bin/env bash
# The command of a pod whose image is plain Python, in the folder that xpk's --script-dir shipped.
#   bash gke.sh python -m d2tjax train --data gs://bucket/menu.csv --out gs://bucket/menu
set -euo pipefail
# d2tjax launch puts its settings here.

python -m pip install --quiet --requirement requirements.txt
export PYTHONPATH=$PWD D2TJAX_HOSTS=auto
exec "$@"
