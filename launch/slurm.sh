#!/usr/bin/env bash
# A Slurm job that saves before its time limit, and is requeued to resume.
#   sbatch --nodes=2 --ntasks-per-node=8 --gres=gpu:8 --time=4:00:00 launch/slurm.sh \
#     d2tjax train --data menu.csv --out runs/menu
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@180
set -uo pipefail
# d2tjax launch puts its settings here.

export D2TJAX_HOSTS=auto
# Since Slurm 22.05, srun does not inherit this.
if [[ -n ${SLURM_CPUS_PER_TASK:-} ]]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi

out_of_time=false
# With a signal named, scancel reaches the tasks and leaves this script alone.
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
trap : TERM

# Once one task has ended, the others have this long to follow.
srun --wait=120 "$@" &
step=$!
# A signal ends a wait, but not the process that is waited for.
until wait "$step"; status=$?; ! kill -0 "$step" 2>/dev/null; do :; done

if $out_of_time && ((status != 0)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
