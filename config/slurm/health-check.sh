#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Slurm's HealthCheckProgram: drains this node for a lasting fault of one of its own ports.
# When in doubt, or without a daemon, it does nothing. It never resumes a node that it has left drained.
PATH=@bindir@:/usr/bin:/bin
# shellcheck source=/dev/null
[[ -r /etc/sonde/slurm.env ]] && set -a && . <(sed '1s/^\xEF\xBB\xBF//; s/\r$//; s/\r/\n/g' /etc/sonde/slurm.env)
folder=${SONDE_SLURM_DIR:-/run/sonde-slurm}
lasting_s=${SONDE_LASTING_S:-120}
mode=${SONDE_HEALTH_MODE:-drain}
limit=${SONDE_DRAIN_LIMIT:-10%}
window_s=${SONDE_DRAIN_WINDOW_S:-3600}

say() {
	printf '%s\n' "$1" >&2
	logger --tag sonde-health-check -- "$1"
}

refuse() {
	say "/etc/sonde/slurm.env: $1; until that is mended, no node is drained"
	exit 2
}

[[ $mode =~ ^(drain|report)$ ]] || refuse "SONDE_HEALTH_MODE must be drain or report"
[[ $lasting_s =~ ^[0-9]+(\.[0-9]+)?$ ]] || refuse "SONDE_LASTING_S must be a number of seconds"
[[ $limit =~ ^[0-9]{1,6}%?$ ]] || refuse "SONDE_DRAIN_LIMIT must be a count of nodes or a share, such as 8 or 10%"
[[ $window_s =~ ^[1-9][0-9]{1,8}$ ]] || refuse "SONDE_DRAIN_WINDOW_S must be a whole number of seconds, at least 10"

is_drained() {
	[[ $(sinfo --all --noheader --nodes "$SLURMD_NODENAME" --format %T) == *drain* ]]
}

# Sets `gone` to the nodes that went out of service within the window, first to last, and `most`.
look_at_slurm() {
	local nodes

	nodes=$(SLURM_TIME_FORMAT=%s sinfo --all --noheader --Node --format '%H %N %T') || return
	nodes=$(LC_ALL=C sort -u <<<"$nodes")
	mapfile -t gone < <(awk -v since=$((EPOCHSECONDS - window_s)) \
		'$3 ~ /drain|down|fail/ && $1 + 0 >= since {print $2}' <<<"$nodes")
	most=$((10#${limit%\%}))
	if [[ $limit == *% ]]; then
		most=$((most * $(wc -l <<<"$nodes") / 100))
		most=$((most > 2 ? most : 2))
	fi
}

# The local daemon is asked first, so that a healthy node costs the fleet nothing.
# A flapping port has failed several times already, so it need not last.
ailing=$(sonde query '{"type": "get_telemetry"}' |
	jq -c --argjson least "$lasting_s" '.telemetry | .node as $node
		| [.ports[] | select(.flapping or (.unhealthy_for_ns // -1) >= $least * 1e9)]
		| select(. != [])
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
is_drained && exit 0

look_at_slurm || exit 0
if [[ $mode == drain ]] && ((${#gone[@]} >= most)); then
	say "not draining $SLURMD_NODENAME: ${#gone[@]} nodes have gone in $window_s s, and the limit is $most"
	exit 0
fi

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
faults=$(sonde diagnose --json | jq -c '[.faults[] | select(.certain and .node and .peer == null
	and (.kind | IN("dead", "flapping", "lossy", "slow")))]')
reason=$(jq -r --argjson self "$ailing" --argjson members "$members" '. as $faults
	| first($faults[] | . as $fault
		| select(.node == $self.node and (.scope == "host" or (.port | IN($self.ports[]))))
		| select([$faults[] | select(.port == $fault.port).node] | unique | length
			| . == 1 or . < $members / 4)
		| "sonde: \(.kind): \(.summary): \(.evidence)")' <<<"$faults")
[[ -n $reason ]] || exit 0

if [[ $mode == report ]]; then
	say "would drain $SLURMD_NODENAME: $reason"
	exit 0
fi

# All nodes run this at once, so they all see room under the limit, and Slurm has no lock to take.
# They have the same diagnosis, so the first by name go ahead, and the others look again later.
ahead=$(jq --argjson self "$ailing" 'map(.node | select(. < $self.node)) | unique | length' <<<"$faults")
((${#gone[@]} + ahead < most)) || sleep "$((10 + RANDOM % 10)).$((RANDOM % 10))"

# Some may still race. Slurm dates each drain to the second. Once that second is over, nobody can get
# ahead of this node, so all see the same order. Those who are not within the limit take their drain back.
if look_at_slurm && ((${#gone[@]} < most)) && ! is_drained; then
	scontrol update "NodeName=$SLURMD_NODENAME" State=DRAIN "Reason=$reason" || exit
	sleep 1.5
	if look_at_slurm && [[ " ${gone[*]:0:most} " == *" $SLURMD_NODENAME "* ]]; then
		say "drained $SLURMD_NODENAME: $reason"
		exit 0
	fi
	[[ $(sinfo --all --noheader --nodes "$SLURMD_NODENAME" --format %E) == sonde:* ]] &&
		scontrol update "NodeName=$SLURMD_NODENAME" State=UNDRAIN
fi
rm -f "$folder/diagnosed"
