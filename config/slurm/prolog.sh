#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Slurm's Prolog: leases NICs for the job's GPUs, and leaves the settings for task-prolog.sh.
# It always succeeds: a failure would drain the node, and the job can run without Sonde.
set -o pipefail
export PATH=@bindir@:/usr/bin:/bin
# shellcheck source=/dev/null
[[ -r /etc/sonde/slurm.env ]] && set -a && . <(sed '1s/^\xEF\xBB\xBF//; s/\r$//; s/\r/\n/g' /etc/sonde/slurm.env)
folder=${SONDE_SLURM_DIR:-/run/sonde-slurm}
[[ -n $SLURM_JOB_GPUS ]] || exit 0

go_without() {
	logger -t sonde "job $SLURM_JOB_ID runs without a lease: $1"
	exit 0
}

# One GPU that is split shifts the numbers of those after it, whether or not this job has it.
if [[ $CUDA_VISIBLE_DEVICES == *MIG-* ]] ||
	compgen -G '/proc/driver/nvidia/capabilities/gpu*/mig/gi*' >/dev/null; then
	go_without "with MIG, Slurm's GPU numbers do not say which GPUs the job has"
fi

umask 022
mkdir -p "$folder"
read -ra options <<<"$SONDE_ALLOC_OPTIONS"
# The components of a heterogeneous job are one job to NCCL, and each knows only its own nodes.
nodes=${SLURM_JOB_NODELIST:-$SLURM_NODELIST}
if [[ -n $SLURM_HET_JOB_ID ]]; then
	nodes=$(timeout 10 squeue -h -j "$SLURM_HET_JOB_ID" -o %N | paste -sd,) ||
		go_without "squeue does not give the nodes of its other components"
fi
# One node need agree with nobody, so Slurm may call it what it likes.
[[ $nodes == *[,[]* ]] || nodes=
# A requeued job has its rails chosen afresh, since one of them may be why it failed.
job=job${SLURM_HET_JOB_ID:-$SLURM_JOB_ID}.${SLURM_JOB_RESTART_COUNT:-0}
((SLURM_JOB_RESTART_COUNT > 0)) && sonde alloc --release --owner "job$SLURM_JOB_ID" >/dev/null
lease=$(sonde alloc --owner "job$SLURM_JOB_ID" --gpus "$SLURM_JOB_GPUS" --ttl 7d \
	${nodes:+--nodes "$nodes" --job "$job"} --json "${options[@]}") || {
	why=$(jq -r .error <<<"$lease")
	[[ $(jq -r .code <<<"$lease") == no_common_rail ]] || go_without "$why"
	logger -t sonde "job $SLURM_JOB_ID runs without a lease: $why"
}
jq -r --arg job "$SLURM_JOB_ID" '.warnings[]? | "job \($job): \(.)"' <<<"$lease" | logger -t sonde

# Slurm reads these lines itself, and would take quotes for part of a value.
jq -r 'def line: gsub("[[:cntrl:]]"; " ") | .[:3000];
	([.left_out[]? | "\(.nic // "rail \(.rail)"): \(.reason)"] | join("; ")) as $left_out
	| ((if .nics_absent then {} else .env end) + {SONDE_LEASE: .lease, SONDE_LEFT_OUT: $left_out}
		| to_entries[] | select(.value | strings | . != "") | "export \(.key)=\(.value | line)"),
	($left_out | select(. != "") | "print sonde: this job runs without \(line)"),
	(.error // (select(has("rails") and .rails == null) | .not_steered) | "print sonde: \(line)")
	' <<<"$lease" >"$folder/$SLURM_JOB_ID"
[[ -n $SLURM_HET_JOB_ID ]] && ln -sf "$SLURM_JOB_ID" "$folder/$SLURM_HET_JOB_ID+$SLURM_JOB_ID"
exit 0
