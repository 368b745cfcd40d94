#!/bin/bash
# Trains on two hosts of four GPUs each: sbatch train.sbatch CONFIG
# Submit it again to go on after the time limit, with any number of hosts. docs/scaling.md has the preparations.
#SBATCH --job-name=rl-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
# Two minutes before the limit, the ranks are told to save and stop.
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Load your cluster's modules for Node.js, MPI, CUDA and NCCL here.

# Without --kill-on-bad-exit, the other ranks take RL_TRAIN_RANK_TIMEOUT to find that one has died.
srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  rl-train --config "${1:?Give a config file.}" --resume
