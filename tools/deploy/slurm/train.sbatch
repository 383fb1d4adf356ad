#!/bin/bash
# Runs an unchanged PyTorch script over Weft, with weftctl and torchrun on PATH:
#
#   export WEFT_COORDINATOR=head:7470
#   sbatch train.sbatch train.py --epochs 3
#
#SBATCH --job-name=train
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
set -euo pipefail

first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# Weft knows the job by its Slurm id, as in `weftctl why 4242`.
srun --kill-on-bad-exit weftctl exec -- \
  torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node auto \
  --rdzv-backend c10d --rdzv-endpoint "$first:29500" --rdzv-id "$SLURM_JOB_ID" "$@"
