#!/bin/bash
# sbatch sweep.sbatch SPEC [OPTIONS], from a shared folder that has relvae installed in .venv.
#SBATCH --job-name=relvae
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --gpus-per-node=2
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail
. .venv/bin/activate
RAY_AUTH_TOKEN=$(openssl rand -hex 32)
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_TMPDIR=/tmp  # A job's own TMPDIR can be too long for a socket's path.

# Other jobs may share a node, so no port is fixed.
free_port() { python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])'; }
port=$(free_port)
address=$(hostname):$port
# Ray would count the whole node's memory, and size its object store by that. Slurm's figure is in MiB.
bytes=$((${SLURM_MEM_PER_NODE:?ask for memory with --mem} << 20))
node=(--num-cpus "$SLURM_CPUS_PER_TASK" --num-gpus "${SLURM_GPUS_ON_NODE:-0}" --disable-usage-stats
      --memory $((bytes * 7 / 10)) --object-store-memory $((bytes * 3 / 10))
      --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0)

ray start --head --port "$port" --ray-client-server-port "$(free_port)" --include-dashboard false "${node[@]}"
others=$((SLURM_JOB_NUM_NODES - 1))
if ((others)); then
  srun --nodes "$others" --ntasks "$others" --cpus-per-task "$SLURM_CPUS_PER_TASK" --exclude "$SLURMD_NODENAME" \
    ray start --address "$address" "${node[@]}" --block &
fi

# The other nodes are used as they join. With exec, the sweep itself gets Slurm's signal.
exec relvae sweep "${@:-paper-gpu}" --address "$address" --root "$PWD/runs"
