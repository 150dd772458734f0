#!/bin/sh
# Usage: sbatch [SLURM OPTION...] runners.sbatch URL TOKEN_FILE [RUNNER OPTION...]
# Starts one tuned-runner for each task of the array, on the cores that Slurm gives that task. Options on
# sbatch's command line replace those below. TUNED_RUNNER names the program if it is not on the nodes' PATH.
#SBATCH --job-name=tuned-runner
#SBATCH --array=1-4
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=4:00:00
#SBATCH --output=tuned-runner-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
set -eu

if [ $# -lt 2 ]; then
    echo "usage: sbatch [SLURM OPTION...] runners.sbatch URL TOKEN_FILE [RUNNER OPTION...]" >&2
    exit 2
fi
server=$1
# A file, since Slurm keeps a job's arguments and environment where others may read them.
token_file=$2
shift 2

# With exec, Slurm's SIGTERM reaches the runner, which hands its work back at once. A later --idle-exit wins.
exec "${TUNED_RUNNER:-tuned-runner}" --server "$server" --token-file "$token_file" --idle-exit 10m \
    --name "$SLURMD_NODENAME-$SLURM_JOB_ID" "$@"
