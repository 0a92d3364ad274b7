#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Usage: sbatch [OPTION]... job.sh COMMAND [ARGUMENT]...
# Runs COMMAND under srun once its nodes have cluster time, and leaves their journal in
# $SONDE_TRACES. If a node has no daemon, the job starts its own, with $SONDED_OPTIONS.
#SBATCH --signal=B:USR1@30
set -euo pipefail
PATH=$PATH:@bindir@
job=${SLURM_JOB_ID:?submit this script with sbatch}
# A requeued job keeps its id, and must not write over what its earlier runs left.
restart=${SLURM_RESTART_COUNT:+restart$SLURM_RESTART_COUNT}
export SONDE_TRACES=${SONDE_TRACES:-$PWD/traces-$job${restart:+-$restart}}
journal=$SONDE_TRACES/journal.jsonl
[[ -n $restart && -e $journal ]] && journal=$SONDE_TRACES/$restart.journal.jsonl

# The plain variables of a heterogeneous job speak of its first component alone.
node_list=$SLURM_JOB_NODELIST jobs=$job all_groups=()
for ((group = 1; group < ${SLURM_HET_SIZE:-1}; group++)); do
	list=SLURM_JOB_NODELIST_HET_GROUP_$group id=SLURM_JOB_ID_HET_GROUP_$group
	node_list+=,${!list} jobs+=,${!id} all_groups=(--het-group="0-$group")
done

on_each_node() {
	local group count steps=() step status=0
	for ((group = 0; group < ${SLURM_HET_SIZE:-1}; group++)); do
		count=SLURM_JOB_NUM_NODES${SLURM_HET_SIZE:+_HET_GROUP_$group}
		srun ${SLURM_HET_SIZE:+"--het-group=$group"} --overlap --gres=none --cpus-per-task=1 \
			--ntasks-per-node=1 --nodes="${!count}" --ntasks="${!count}" "$@" &
		steps+=($!)
	done
	for step in "${steps[@]}"; do
		wait "$step" || status=$?
	done
	return "$status"
}

start_daemons() {
	local nodes options
	nodes=$(sinfo --all --noheader --Node --nodes "$node_list" --format %N=%o |
		sort -u | paste -sd,)
	read -ra options <<<"${SONDED_OPTIONS:-}"
	SONDE_DIR=$(mktemp -u "/tmp/sonde-$SLURM_JOB_ID.XXXXXXXX")
	export SONDE_DIR
	on_each_node mkdir -m 700 "$SONDE_DIR"
	sonde keygen "$SONDE_DIR/new-key" >/dev/null
	sbcast --preserve "$SONDE_DIR/new-key" "$SONDE_DIR/key"
	# The step itself removes the key, since no other can start once a job is cancelled.
	# shellcheck disable=SC2016
	on_each_node --job-name=sonded bash -c 'trap : TERM; sonded "$@"; rm -r "$SONDE_DIR"' \
		sonded --nodes "$nodes" --key-file "$SONDE_DIR/key" \
		--control-port $((20000 + SLURM_JOB_ID % 10000)) "${options[@]}" &
	trap stop_daemons EXIT
}

# shellcheck disable=SC2317 # a trap calls it
stop_daemons() {
	squeue --noheader --steps --jobs "$jobs" --format '%j %i' |
		awk '$1 == "sonded" {print $2}' | sort -u | xargs -r scancel --signal=TERM
	wait
}

save_journal() {
	sonde journal --since "$((SECONDS + 10))s" --nodes "$node_list" --output "$journal" ||
		echo "job.sh: $journal is missing or incomplete" >&2
}

: "${1:?give the command to run after the name of this script}"
mkdir -p "$SONDE_TRACES"
# Standing daemons still answer when the job is requeued or cancelled.
save_on=(USR1 TERM)
if ! on_each_node sonde query '{"type": "health_check"}' &>/dev/null; then
	start_daemons
	save_on=(USR1)
fi
on_each_node sonde wait --timeout "${SONDE_SYNC_TIMEOUT:-60s}" >/dev/null

# Shortly before the time limit, save what there is and let the command go on.
trap save_journal "${save_on[@]}"
srun --overlap "${all_groups[@]}" "$@" &
work=$! status=0
while kill -0 "$work" 2>/dev/null; do
	wait "$work" || true
done
wait "$work" || status=$?
save_journal
exit "$status"
