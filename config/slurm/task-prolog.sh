#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Slurm's TaskProlog: steers each task to the NICs that prolog.sh leased on its node.
# It also runs inside containers, so it uses nothing but a POSIX shell, and it always succeeds.
folder=${SONDE_SLURM_DIR:-/run/sonde-slurm}

# A step inherits the settings of the place where srun ran. SONDE_SET tells them from the user's.
# shellcheck disable=SC2317 # eval calls it
is_ours() {
	case $SONDE_SET in *";$1=$2;"*) return 0 ;; esac
	return 1
}

# The environment beats these files, so a variable would overrule them.
is_configured() {
	for file in "${NCCL_CONF_FILE:-$HOME/.nccl.conf}" /etc/nccl.conf /etc/ucx/ucx.conf \
		"$HOME/ucx.conf" "${UCX_CONFIG_DIR:-.}/ucx.conf" ucx.conf; do
		if [ ! -f "$file" ] || [ ! -r "$file" ]; then continue; fi
		while read -r line || [ -n "$line" ]; do
			case ${line%%=*} in "$1" | "$1 ") return 0 ;; esac
		done <"$file"
	done
	return 1
}

is_free() {
	case $1:$UCX_TLS in UCX_NET_DEVICES:*tcp* | UCX_NET_DEVICES:^*) return 1 ;; esac
	eval "[ -z \"\${$1+set}\" ] || is_ours $1 \"\$$1\"" && ! is_configured "$1"
}

for name in NCCL_IB_HCA NCCL_SOCKET_IFNAME NCCL_GPUDIRECTTCPX_SOCKET_IFNAME UCX_NET_DEVICES; do
	eval "is_ours $name \"\$$name\"" && echo "unset $name"
done
[ -n "$SONDE_SET" ] && printf 'unset %s\n' SONDE_SET SONDE_LEASE SONDE_LEFT_OUT

[ "$SONDE_STEER" = 0 ] && exit 0

# Tasks of a heterogeneous job know only the leader's id. Two components on one node cannot be told
# apart, and get nothing.
set -- "$folder/$SLURM_JOB_ID+"*
[ -e "$1" ] || set -- "$folder/$SLURM_JOB_ID"
[ $# = 1 ] && [ -f "$1" ] && [ -r "$1" ] || exit 0

# Slurm can print only to standard output. A step's may be data, but the batch script's is the log.
if [ -z "$SLURM_STEP_ID" ]; then
	while read -r verb text; do
		[ "$verb" = print ] && printf 'print %s\n' "$text"
	done <"$1"
	# A launcher such as mpirun would take the batch step's settings along to the other nodes.
	[ $((${SLURM_JOB_NUM_NODES:-1} * ${SLURM_HET_SIZE:-1})) -gt 1 ] && exit 0
fi

ours=";"
while read -r verb setting; do
	[ "$verb" = export ] || continue
	if [ "${setting%%=*}" = SONDE_LEFT_OUT ]; then
		printf 'export %s\n' "$setting"
	elif [ "${setting%%=*}" = SONDE_LEASE ] || is_free "${setting%%=*}"; then
		printf 'export %s\n' "$setting"
		ours="$ours$setting;"
	fi
done <"$1"
printf 'export SONDE_SET=%s\n' "$ours"
exit 0
