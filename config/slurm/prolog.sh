#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Slurm's Prolog: leases NICs for the job's GPUs, and leaves the settings for task-prolog.sh.
set -o pipefail
PATH=@bindir@:/usr/bin:/bin
# shellcheck source=/dev/null
[[ -r /etc/sonde/slurm.env ]] && set -a && . /etc/sonde/slurm.env
[[ -n $SLURM_JOB_GPUS ]] || exit 0

umask 022
mkdir -p /run/sonde-slurm
read -ra options <<<"$SONDE_ALLOC_OPTIONS"
if lease=$(sonde alloc --owner "job$SLURM_JOB_ID" --gpus "$SLURM_JOB_GPUS" --ttl 7d --json \
	"${options[@]}"); then
	# Slurm reads these lines itself, and would take quotes for part of a value.
	jq -r '.env + {SONDE_LEASE: .lease} | to_entries[] | select(.value | strings)
		| "export \(.key)=\(.value)"' <<<"$lease" >"/run/sonde-slurm/$SLURM_JOB_ID"
else
	logger -t sonde "job $SLURM_JOB_ID runs without a lease: $(jq -r .error <<<"$lease")"
fi
# A failure would drain the node, and the job can run without Sonde.
exit 0
