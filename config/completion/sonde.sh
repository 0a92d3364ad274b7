# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Completes sonde, sonded and sonde-pktgen from their own --help. Anything else is a file.

_sonde_candidates() {
	local command=("$1") word=$2 previous=$3

	if [[ ${1##*/} == sonde ]]; then
		if ((COMP_CWORD == 1)); then
			"$1" --help | awk '/^  [a-z]/ {print $1}'
			return
		fi
		command+=("${COMP_WORDS[1]}")
	fi
	if [[ $word == -* ]]; then
		echo --help
		"${command[@]}" --help | sed -nE 's/^  (-., )?(--[a-z0-9-]+).*/\2/p'
	else
		"${command[@]}" --help |
			awk -v flag="$previous" '$1 == flag && gsub(/\|/, " ", $2) {print $2}'
	fi
}

_sonde() {
	mapfile -t COMPREPLY < <(compgen -W "$(_sonde_candidates "$@" 2>/dev/null)" -- "$2")
}

complete -o default -F _sonde sonde sonded sonde-pktgen
