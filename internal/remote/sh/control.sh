# background ID COMMAND: runs an encoded script, then prints "ID STATUS".
background() {
	{
		(eval "$2") >/dev/null 2>&1
		echo "$1 $?"
	} &
}

# signal GROUP NAME
signal() { kill -s "$2" -- "-$1"; }

# stop GROUP TICKS: sends INT, and KILL after that many 50 ms.
stop() {
	_i=$2
	signal "$1" INT || return 0
	while [ "$_i" -gt 0 ]; do
		sleep 0.05
		signal "$1" 0 || return 0
		_i=$((_i - 1))
	done
	signal "$1" KILL || return 0
}
