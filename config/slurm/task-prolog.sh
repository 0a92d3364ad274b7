#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Slurm's TaskProlog: steers each task to the NICs that prolog.sh leased on its node.
[[ -r /run/sonde-slurm/$SLURM_JOB_ID ]] && echo "$(<"/run/sonde-slurm/$SLURM_JOB_ID")"
exit 0
