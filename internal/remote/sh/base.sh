# Precedes every library. Variables start with an underscore to keep clear of
# the environment. Paths start with / or ./ so that none reads as an option.

# The default IFS ends in a line break.
_newline=${IFS#??}

# process PID: sets _start_time, _its_group, _its_parent and _its_session from /proc.
# Fails if the process has ended.
process() {
	# The fields follow the program's name, which may hold line breaks and brackets.
	_stat_fields=
	{ while read -r _stat_line; do _stat_fields=${_stat_line##*) }; done <"/proc/$1/stat"; } 2>/dev/null
	[ "$_stat_fields" ] || return
	# shellcheck disable=SC2086 # splits it into the fields
	set -- $_stat_fields
	_its_parent=$2 _its_group=$3 _its_session=$4 _start_time=${20}
	# A zombie has ended, unless other threads of it go on.
	[ "$1" != Z ] || [ "${18}" -gt 1 ]
}

# hello TOKEN: prints TOKEN on both streams, so that the client can tell our output
# from that of the login's start-up files. It also tells which process this is,
# and the mark that sudo.sh may have chosen.
hello() {
	process $$ || fail "found no /proc/$$/stat: is this Linux, with /proc mounted?"
	printf '\n%s %s\n' "$1" "${_mark-}" >&2
	printf '\n%s %s %s\n' "$1" "$$:$_start_time" "${_mark-}"
	unset _mark
}

# fail MESSAGE: ends the script.
fail() {
	printf '%s\n' "$1" >&2
	exit 1
}

# anchored PATH: sshd starts a login whose home is missing in /. A relative path
# would then lead to the wrong place, so this refuses it.
anchored() {
	case $1 in /*) return ;; esac
	[ ! . -ef / ] || [ "$HOME" -ef / ] || fail "the login's home is missing: create it, or use an absolute path"
}

# workdir DIR: changes the working directory.
workdir() { anchored "$1" && cd "$1" || return; }
