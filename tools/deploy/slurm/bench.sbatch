#!/bin/bash
# Checks and times allreduces between nodes. It needs no GPU, and takes weft-bench's flags:
#
#   export WEFT_COORDINATOR=head:7470
#   sbatch bench.sbatch --sizes 1M,64M
#
#SBATCH --job-name=weft-bench
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1

srun --kill-on-bad-exit weftctl exec -- weft-bench "$@"
