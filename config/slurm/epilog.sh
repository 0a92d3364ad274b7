#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Slurm's Epilog: gives back what prolog.sh leased.
PATH=@bindir@:/usr/bin:/bin
# shellcheck source=/dev/null
[[ -r /etc/sonde/slurm.env ]] && set -a && . <(sed '1s/^\xEF\xBB\xBF//; s/\r$//; s/\r/\n/g' /etc/sonde/slurm.env)
folder=${SONDE_SLURM_DIR:-/run/sonde-slurm}
[[ -e $folder/$SLURM_JOB_ID ]] || exit 0

rm -f "$folder/$SLURM_JOB_ID" "$folder"/*"+$SLURM_JOB_ID"
said=$(sonde alloc --release --owner "job$SLURM_JOB_ID" 2>&1) ||
	logger -t sonde "the lease of job $SLURM_JOB_ID was not released: $said"
# A failure would drain the node.
exit 0
