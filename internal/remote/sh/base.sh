# Precedes every library. Variables start with an underscore to keep clear of
# the environment. Paths start with / or ./ so that none reads as an option.

# The default IFS ends in a line break.
_n=${IFS#??}

# process PID: sets _g to its group and _t to its start time. Fails if it is dead.
process() {
	{ read -r _t <"/proc/$1/stat"; } 2>/dev/null || return
	set -- ${_t##*) }
	_g=$3 _t=${20}
	[ "$1" != Z ]
}

# hello TOKEN: ends the greeting on both streams, and tells the mark of sudo.sh.
hello() {
	process $$
	_s=.gardenboot-$$-$_t
	printf '\n%s %s\n' "$1" "$_mark" >&2
	printf '\n%s %s %s %s\n' "$1" "$_g" "$_s" "$_mark"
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
