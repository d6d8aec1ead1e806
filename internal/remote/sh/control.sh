# background ID COMMAND: runs an encoded script, then prints "ID STATUS".
background() {
	{
		(eval "$2") >/dev/null 2>&1
		echo "$1 $?"
	} &
}

# signal GROUP NAME
signal() { kill -s "$2" -- "-$1"; }

# outlasts GROUP TICKS: fails as soon as the group has no process that we may
# signal, and succeeds after that many 50 ms.
outlasts() {
	_i=$2
	while [ "$_i" -gt 0 ]; do
		sleep 0.05
		signal "$1" 0 || return
		_i=$((_i - 1))
	done
}

# stop GROUP TICKS: sends INT, and KILL after that many 50 ms. Returns 77 if
# processes of another user are left.
stop() {
	signal "$1" INT && outlasts "$1" "$2" && signal "$1" KILL && outlasts "$1" 3
	LC_ALL=C
	case $(signal "$1" 0 2>&1) in *permitted*) return 77 ;; esac
}

# boot [ID]: prints the boot ID, and reboots if it is ID.
boot() {
	read -r _b </proc/sys/kernel/random/boot_id && echo "$_b" || exit
	[ "$_b" = "$1" ] || exit 0
	PATH=$PATH:/usr/sbin:/sbin
	exec reboot >&2
}
