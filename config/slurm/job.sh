#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Usage: sbatch [OPTION]... job.sh COMMAND [ARGUMENT]...
# Runs COMMAND under srun once its nodes have cluster time, and leaves their journal in
# $SONDE_TRACES. If a node has no daemon, the job starts its own, with $SONDED_OPTIONS.
#SBATCH --signal=B:USR1@30
set -euo pipefail
PATH=$PATH:@bindir@
export SONDE_TRACES=${SONDE_TRACES:-$PWD/traces-${SLURM_JOB_ID:?submit this script with sbatch}}
each_node=(srun --overlap --gres=none --cpus-per-task=1 --ntasks-per-node=1
	--nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES")

start_daemons() {
	local nodes options
	nodes=$(sinfo --all --noheader --Node --nodes "$SLURM_JOB_NODELIST" --format %N=%o |
		sort -u | paste -sd,)
	read -ra options <<<"${SONDED_OPTIONS:-}"
	SONDE_DIR=$(mktemp -u "/tmp/sonde-$SLURM_JOB_ID.XXXXXXXX")
	export SONDE_DIR
	"${each_node[@]}" mkdir -m 700 "$SONDE_DIR"
	sonde keygen "$SONDE_DIR/new-key" >/dev/null
	sbcast --preserve "$SONDE_DIR/new-key" "$SONDE_DIR/key"
	# The step itself removes the key, since no other can start once a job is cancelled.
	# shellcheck disable=SC2016
	"${each_node[@]}" --job-name=sonded bash -c 'trap : TERM; sonded "$@"; rm -r "$SONDE_DIR"' \
		sonded --nodes "$nodes" --key-file "$SONDE_DIR/key" \
		--control-port $((20000 + SLURM_JOB_ID % 10000)) "${options[@]}" &
	trap stop_daemons EXIT
}

# shellcheck disable=SC2317 # a trap calls it
stop_daemons() {
	squeue --noheader --steps --jobs "$SLURM_JOB_ID" --format '%j %i' |
		awk '$1 == "sonded" {print $2}' | xargs -r scancel --signal=TERM
	wait
}

save_journal() {
	sonde journal --since "$((SECONDS + 10))s" --nodes "$SLURM_JOB_NODELIST" \
		--output "$SONDE_TRACES/journal.jsonl" ||
		echo "job.sh: $SONDE_TRACES/journal.jsonl is missing or incomplete" >&2
}

: "${1:?give the command to run after the name of this script}"
mkdir -p "$SONDE_TRACES"
"${each_node[@]}" sonde query '{"type": "health_check"}' &>/dev/null || start_daemons
"${each_node[@]}" sonde wait --timeout "${SONDE_SYNC_TIMEOUT:-60s}" >/dev/null

# Shortly before the time limit, save what there is and let the command go on.
trap save_journal USR1
srun --overlap "$@" &
work=$! status=0
while kill -0 "$work" 2>/dev/null; do
	wait "$work" || true
done
wait "$work" || status=$?
save_journal
exit "$status"
