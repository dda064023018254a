"""Jobs on this machine, under Slurm, on TPUs and on GKE. Their state is in the run folder."""
