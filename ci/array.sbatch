#!/usr/bin/env bash
# Splits one run over a Slurm job array (docs/stacks.md). The arguments are those of `kernrepro run`.
#
#   sbatch --array=1-8 --gres=gpu:1 ci/array.sbatch --device=metax
#   kernrepro merge --run slurm-JOBID
#
#SBATCH --job-name=kernrepro
#SBATCH --ntasks=1
set -euo pipefail

: "${SLURM_ARRAY_JOB_ID:?submit this with sbatch --array=1-N}"
if ((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != SLURM_ARRAY_TASK_COUNT)); then
    echo "the array must have no gaps: submit it with --array=1-N" >&2
    exit 2
fi
if [ -x .venv/bin/kernrepro ]; then PATH=$PWD/.venv/bin:$PATH; fi

exec kernrepro run "--kernrepro-run-id=slurm-$SLURM_ARRAY_JOB_ID" \
    "--kernrepro-shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))/$SLURM_ARRAY_TASK_COUNT" "$@"
