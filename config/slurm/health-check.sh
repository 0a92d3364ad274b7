#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Slurm's HealthCheckProgram: drains this node for a lasting fault of one of its own ports.
# When in doubt, or without a daemon, it does nothing. It never resumes a node.
PATH=@bindir@:/usr/bin:/bin
# shellcheck source=/dev/null
[[ -r /etc/sonde/slurm.env ]] && set -a && . /etc/sonde/slurm.env
folder=${SONDE_SLURM_DIR:-/run/sonde-slurm}
lasting_s=${SONDE_LASTING_S:-120}

# The local daemon is asked first, so that a healthy node costs the fleet nothing.
ailing=$(sonde query '{"type": "get_telemetry"}' |
	jq -c --argjson least "$lasting_s" '.telemetry | .node as $node
		| [.ports[] | select(.unhealthy_for_ns | numbers >= $least * 1e9)] | select(. != [])
		| {$node, ports: map(.port), for_s: (map(.unhealthy_for_ns / 1e9 | floor) | min)}')
[[ -n $ailing ]] || exit 0

# A diagnosis is work for the reference. One that led to nothing is repeated only when the newest fault is
# twice as old, or after an hour.
began_s=$((EPOCHSECONDS - $(jq .for_s <<<"$ailing")))
if [[ -e $folder/diagnosed ]]; then
	diagnosed_s=$(<"$folder/diagnosed")
	waited_s=$((EPOCHSECONDS - diagnosed_s))
	((waited_s >= 0 && waited_s < diagnosed_s - began_s && waited_s < 3600)) && exit 0
fi

# Somebody else's reason for draining must stand.
[[ $(sinfo --noheader --nodes "$SLURMD_NODENAME" --format %T) == *drain* ]] && exit 0

# What a quarter of the nodes have in common is the fault of a switch. A few of them show that.
names=$(sonde query '{"type": "members"}' |
	jq -r '.states as $states | .members[] | select($states[.] | IN("left", "absent") | not)')
members=$(wc -l <<<"$names")
sample=$(grep -vxF "$(jq -r .node <<<"$ailing")" <<<"$names" | shuf -n 16 |
	jq -Rnc '{type: "fleet", nodes: [inputs]}')
sonde query "$sample" | jq -e --argjson self "$ailing" '[.hosts[]?] as $hosts | all($self.ports[];
	. as $port | [$hosts[].ports[] | select(.port == $port and (.health | IN("degraded", "down")))]
	| length > 0 and 4 * (length + 1) > ($hosts | length))' >/dev/null && exit 0

install -d "$folder" && echo "$EPOCHSECONDS" >"$folder/diagnosed"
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
