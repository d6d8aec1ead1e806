# Precedes the libraries under sudo. $1 is the script, and $2 runs it.
#
# A sudo that logs output passes it through a pipe and a buffer, and drops what is
# still in them when its command exits. Behind such a sudo the script runs as a child
# of this shell. When it has ended, this shell pushes its output through by printing
# a mark and padding, which the client cuts off.
if read -r _parent_name 2>/dev/null <"/proc/$PPID/comm" && [ "$_parent_name" = sudo ] &&
	! { [ /proc/$$/fd/1 -ef "/proc/$PPID/fd/1" ] && [ /proc/$$/fd/2 -ef "/proc/$PPID/fd/2" ]; }; then
	# This shell's own "Killed" must not end up in the output.
	exec 3>&2 2>/dev/null
	read -r _uuid </proc/sys/kernel/random/uuid
	read -r _ _read_before <"/proc/$PPID/io"
	(_mark=$_uuid exec sh -c "$2" sh "$1" "$2" 2>&3 3>&-)
	_status=$?
	exec </dev/null
	# A little output fits into sshd's pipe, and needs no padding. There was no more
	# than what sudo has read and the child has written.
	if ! { read -r _ _read_after <"/proc/$PPID/io" && { read -r _ && read -r _ _written; } </proc/$$/io &&
		[ $((_read_after - _read_before + _written)) -lt 32768 ]; }; then
		_padding=$(($(getconf PAGESIZE || echo 65536) * 16 + 65536))
		printf "\\377%s%${_padding}s" "$_uuid" ""
		printf "\\377%s%${_padding}s" "$_uuid" "" >&3
	fi
	# If a signal has ended the child, end by the same one.
	# shellcheck disable=SC3045 # dash, bash and ash all have ulimit -c
	if [ $_status -gt 128 ] && [ $_status -lt 144 ]; then ulimit -c 0 && kill -$((_status - 128)) $$; fi
	exit $_status
fi
