#!/bin/bash
# One job for each trial of sweep.json, four at a time, so that TPE has results to learn from.
# Submit it from this folder, on a disk that the nodes share, with rl-train on the PATH: sbatch array.sbatch
# Then print the ranking, and run whatever is left: rl-train sweep --config sweep.json --resume
#SBATCH --job-name=rl-train-sweep
#SBATCH --array=1-16%4
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --gpus=1
#SBATCH --mem=16G
#SBATCH --time=1:00:00
#SBATCH --requeue
# SIGTERM two minutes before the limit lets the trial save. Submitting its number again resumes it.
#SBATCH --signal=B:TERM@120

# With exec, the signal reaches rl-train itself.
exec rl-train sweep --config sweep.json --trial "$SLURM_ARRAY_TASK_ID" --threads "$SLURM_CPUS_PER_TASK"
