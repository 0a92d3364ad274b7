#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Slurm's HealthCheckProgram: drains this node for a lasting fault of one of its own ports.
# When in doubt, or without a daemon, it does nothing. It never resumes a node.
PATH=@bindir@:/usr/bin:/bin
# shellcheck source=/dev/null
[[ -r /etc/sonde/slurm.env ]] && set -a && . /etc/sonde/slurm.env

# The local daemon is asked first, so that a healthy node costs the fleet nothing.
ailing=$(sonde query '{"type": "get_telemetry"}' |
	jq -c --argjson least "${SONDE_LASTING_S:-120}" '.telemetry | {node, ports:
		[.ports[] | select(.unhealthy_for_ns | numbers >= $least * 1e9).port]}
		| select(.ports != [])')
[[ -n $ailing ]] || exit 0

# Somebody else's reason for draining must stand.
[[ $(sinfo --noheader --nodes "$SLURMD_NODENAME" --format %T) == *drain* ]] && exit 0

# The fleet must agree. What a quarter of its nodes have in common is the fault of a switch.
members=$(sonde query '{"type": "members"}' | jq '.members | length')
reason=$(sonde diagnose --json | jq -r --argjson self "$ailing" --argjson members "$members" '
	[.faults[] | select(.certain and .node and .peer == null
		and (.kind | IN("dead", "lossy", "slow")))] as $faults
	| first($faults[] | . as $fault
		| select(.node == $self.node and (.scope == "host" or (.port | IN($self.ports[]))))
		| select([$faults[] | select(.port == $fault.port).node] | unique | length
			| . == 1 or . < $members / 4)
		| "sonde: \(.kind): \(.summary): \(.evidence)")')
[[ -n $reason ]] || exit 0

scontrol update "NodeName=$SLURMD_NODENAME" State=DRAIN "Reason=$reason"
