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

# hello TOKEN: ends the greeting on both streams.
hello() {
	process $$
	_s=.gardenboot-$$-$_t
	printf '\n%s\n' "$1" >&2
	printf '\n%s %s %s\n' "$1" "$_g" "$_s"
}

# fail MESSAGE
fail() {
	printf '%s\n' "$1" >&2
	exit 1
}

# workdir DIR
workdir() { cd "$1"; }

# setenv NAME=VALUE...
setenv() { export "$@"; }
