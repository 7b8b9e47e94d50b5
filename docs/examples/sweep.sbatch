#!/bin/bash
# Submit from a shared folder that has relvae installed in .venv, with RELVAE_DATA set.
#SBATCH --job-name=relvae
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=2
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail
. .venv/bin/activate
RAY_AUTH_TOKEN=$(openssl rand -hex 32)
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

head=$(hostname)
size=(--num-cpus "$SLURM_CPUS_PER_TASK" --num-gpus 2)
ray start --head --port 6379 "${size[@]}"
srun --nodes $((SLURM_JOB_NUM_NODES - 1)) --ntasks $((SLURM_JOB_NUM_NODES - 1)) --exclude "$head" \
  ray start --address "$head:6379" "${size[@]}" --block &

# The other nodes are used as they join. With exec, the sweep itself gets Slurm's signal.
exec relvae sweep paper-gpu --address auto --root "$PWD/runs"
