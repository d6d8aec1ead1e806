# Precedes every library. Variables start with an underscore to keep clear of
# the environment. Paths start with / or ./ so that none reads as an option.

# The default IFS ends in a line break.
_newline=${IFS#??}

# process PID: sets _group to its group and _start_time to its start time. Fails if it is dead.
process() {
	{ read -r _start_time <"/proc/$1/stat"; } 2>/dev/null || return
	set -- ${_start_time##*) }
	_group=$3 _start_time=${20}
	[ "$1" != Z ]
}

# hello TOKEN: ends the greeting on both streams, and tells the mark of sudo.sh.
hello() {
	process $$
	_stage=.gardenboot-$$-$_start_time
	printf '\n%s %s\n' "$1" "$_mark" >&2
	printf '\n%s %s %s %s\n' "$1" "$_group" "$_stage" "$_mark"
	unset _mark
}

# fail MESSAGE
fail() {
	printf '%s\n' "$1" >&2
	exit 1
}

# anchored PATH: refuses a relative path if sshd has started us in / for want of a home.
anchored() {
	case $1 in /*) return ;; esac
	[ ! . -ef / ] || [ "$HOME" -ef / ] || fail "the login's home is missing: create it, or use an absolute path"
}

# workdir DIR
workdir() { anchored "$1" && cd "$1"; }

# setenv NAME=VALUE...
setenv() { export "$@"; }
