# SPDX-License-Identifier: BSD-2-Clause
# Bash completion for netbreaker. Commands and options are read from its --help.
# shellcheck shell=bash

_netbreaker_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$*" -- "$cur")
}

# Offers the values of these fields of `status --json`. compgen expands what it is given, so only
# plain names may reach it.
_netbreaker_offer_fields() {
	_netbreaker_offer "$("${words[0]}" status --json 2>/dev/null |
		grep -oE "\"($1)\": ?\"[[:alnum:]_.:@-]+\"" | cut -d '"' -f 4 | sort -u)"
	__ltrim_colon_completions "$cur"
}

_netbreaker() {
	local cur prev words cword at
	_init_completion -n : || return

	if ((cword == 1)); then
		_netbreaker_offer --help --version \
			"$("${words[0]}" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')"
		return
	fi
	for ((at = 2; at < COMP_CWORD; at++)); do
		if [[ ${words[1]} == run && ${COMP_WORDS[at]} == -- ]]; then
			_command_offset $((at + 1))
			return
		fi
	done

	case "${words[1]} $prev $cur" in
	*" -c "* | *" --config "* | "check check "[!-]* | "check check ") _filedir 'y?(a)ml' ;;
	*" --user "*) mapfile -t COMPREPLY < <(compgen -u -- "$cur") ;;
	*" "*" -"*)
		_netbreaker_offer --help \
			"$("${words[0]}" "${words[1]}" --help 2>/dev/null | grep -oE -- '--[a-z-]+' | sort -u)"
		;;
	"force force "*) _netbreaker_offer open closed shed ;;
	"force open "* | "force closed "* | "force "*"% "* | "reset reset "*)
		_netbreaker_offer_fields 'workload|destination'
		;;
	"explain explain "*) _netbreaker_offer_fields destination ;;
	esac
}

complete -F _netbreaker netbreaker
