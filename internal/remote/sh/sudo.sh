# Precedes the libraries under sudo. $1 is the script, and $2 runs it.
#
# A sudo that logs output passes it through a pipe and a buffer, and drops what is
# still in them when its command exits. So the script then runs as a child, and
# this shell pushes its output through with a mark and padding, which the client cuts.
if read -r _w 2>/dev/null <"/proc/$PPID/comm" && [ "$_w" = sudo ] &&
	! { [ /proc/$$/fd/1 -ef "/proc/$PPID/fd/1" ] && [ /proc/$$/fd/2 -ef "/proc/$PPID/fd/2" ]; }; then
	# This shell's own "Killed" must not end up in the output.
	exec 3>&2 2>/dev/null
	read -r _w </proc/sys/kernel/random/uuid
	read -r _ _u <"/proc/$PPID/io"
	(_mark=$_w exec sh -c "$2" sh "$1" "$2" 2>&3 3>&-)
	_e=$?
	exec </dev/null
	# Little output fits into sshd's pipe: see what sudo has read and the child has written.
	if ! { read -r _ _v <"/proc/$PPID/io" && { read -r _ && read -r _ _i; } </proc/$$/io && [ $((_v - _u + _i)) -lt 32768 ]; }; then
		_i=$(($(getconf PAGESIZE || echo 65536) * 16 + 65536))
		printf "\\377%s%${_i}s" "$_w" ""
		printf "\\377%s%${_i}s" "$_w" "" >&3
	fi
	if [ $_e -gt 128 ] && [ $_e -lt 144 ]; then ulimit -c 0 && kill -$((_e - 128)) $$; fi
	exit $_e
fi
