# The calls that compare and write files. New files and directories are first made
# in a "stage", a private temporary directory inside the one that they are meant for,
# and are renamed when all have arrived. A script removes its stages when it ends.
# If it is killed, the next script that writes there removes them.

export LC_ALL=C
umask 022
_cleanup=: _stage_count=0 _waits=0 _sync_option='' _last_activity='' _missing='' _abandoned=''
trap 'eval "$_cleanup"' EXIT
trap 'exit 1' HUP INT PIPE TERM
trap 'fail "another Sync took the directory over while this one was idle: try again"' USR1

# A stage is named .gardenboot-PID-START-BOOT, after the process that made it. Machines
# may share a directory, so BOOT says where that PID is valid. Containers share their
# kernel's boot ID, and differ in the start time of their first process.
read -r _boot </proc/sys/kernel/random/boot_id
process 1 || _start_time=
_boot=b${_boot%%-*}$_start_time
process $$
_own_stage=.gardenboot-$$-$_start_time-$_boot

# listen: replies with a new secret and the name of our stages, and then makes the
# calls on standard input until that ends.
#
# The content of files arrives on the same stream, and any program that we start may
# read too much or too little of it. So a line is only run if it starts and ends with
# the secret and the next number. The client sends no content before it has this reply.
listen() {
	read -r _secret </proc/sys/kernel/random/uuid || return
	printf '%s %s\000' "$_secret" "$_own_stage"
	_number=1
	while read -r _label _call; do
		case $_label,$_call in
		"$_secret.$_number,"*" #$_secret.$_number") eval "$_call" || exit ;;
		*) fail "a program on the machine has read too much or too little of the upload: check its dd" ;;
		esac
		_number=$((_number + 1))
	done
	exit 0
}

# need PROGRAM...: fails if one is missing.
need() {
	for _program; do
		command -v "$_program" >/dev/null || fail "the machine lacks the program $_program: install it"
	done
}

# replaceable PATH: fails for a directory or a special file. A rename must not take
# the place of /dev/null.
replaceable() {
	anchored "$1"
	[ -L "$1" ] || [ -f "$1" ] || [ ! -e "$1" ] || fail "it exists and is not a regular file"
}

# enter DIR WILL_DELETE: later paths are below DIR. If it is missing, scans are empty.
enter() {
	anchored "$1"
	_missing=
	if [ ! -e "$1" ] && [ ! -L "$1" ]; then
		_missing=true
		return
	fi
	[ -d "$1" ] || fail "Not a directory"
	[ -x "$1" ] || fail "Permission denied"
	# A session starts in the login's home, under sudo too.
	cd -P . 2>/dev/null || :
	_home=$PWD
	cd -P "$1" || return
	[ "$2" = true ] || return 0
	if [ "$PWD" -ef / ]; then fail "it is the root directory, which Delete would empty"; fi
	while [ "${_home#*/}" != "$_home" ]; do
		if [ "$_home" -ef . ]; then fail "it is or holds the login's home, which Delete would empty: name a subdirectory"; fi
		_home=${_home%/*}
	done
}

# try_lock: fails if another process has locked the directory. If flock prints
# something, it is missing or the file system has no locks, and we do without.
try_lock() {
	[ -z "$_missing" ] && [ -r . ] || return 0
	exec 9<.
	_output=$(flock -n 9 2>&1) || [ "$_output" ]
}

# lock MUST_BE_EMPTY: keeps other scripts out of the directory until this one ends.
# Exits with 75 if another one is in it.
lock() {
	try_lock || exit 75
	[ "$1" = false ] || [ -z "$(ls -A)" ] || fail "another writer has made it meanwhile: try again"
}

# await_lock: tries to get the lock for half a second, and replies "free" if it has.
# The client repeats the call, so that nothing goes on waiting when the client has gone.
await_lock() {
	[ $((_waits % 60)) != 0 ] || evict
	_waits=$((_waits + 1))
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		if try_lock; then printf free && break; fi
		sleep 0.05
	done
	ready
}

# evict: ends the script that has the lock, and the programs that it has started, if
# they have read and written nothing since the last call. Behind a dead link they would
# keep the lock for hours.
evict() {
	_activity=: _scripts='' _programs=''
	for _process in /proc/[0-9]*; do
		if [ ! "$_process/fd/9" -ef . ] || ! grep -qs ^lock: "$_process/fdinfo/9"; then continue; fi
		_activity=$_activity$_process$(cat "$_process/io" 2>/dev/null)
		if grep -qs "#files" "$_process/cmdline"; then
			_scripts="$_scripts ${_process#/proc/}"
		else
			_programs="$_programs ${_process#/proc/}"
		fi
	done
	if [ "$_activity" = "$_last_activity" ]; then
		[ "$_scripts" ] || fail "another user or program keeps it locked: try again when that has ended"
		# shellcheck disable=SC2086 # lists of numbers
		{ kill -s USR1 $_scripts; kill $_programs; } 2>/dev/null
	fi
	_last_activity=$_activity
}

# format WITH_OWNERS: chooses what scan and list print for each file.
format() {
	_format='%f/%s %n'
	if [ "$1" = true ]; then _format='%f/%s/%u/%U/%g/%G %n'; fi
}

# ready: ends a reply. By itself it is an empty one, which tells that all earlier
# calls are done.
ready() { printf '\000'; }

# scan PATH...: two replies, the entries and the hashes of files up to 1 MiB.
scan() {
	[ "$_missing" ] || stat -c "$_format" "$@" 2>/dev/null
	ready
	[ "$_missing" ] || find "$@" -maxdepth 0 -type f -size -1025k -exec sha256sum {} + 2>/dev/null
	ready
}

# list: replies with the entries of the whole tree, on this file system.
list() {
	[ "$_missing" ] || find .// -xdev -exec stat -c "$_format" {} + 2>/dev/null
	ready
}

# hashes PATH...: replies with the hashes of files of any size.
hashes() {
	sha256sum "$@" 2>/dev/null
	ready
}

# targets PATH...: one reply for each, the link's target and a line break.
targets() {
	for _link; do
		readlink "$_link" 2>/dev/null
		ready
	done
}

# parents DIR: makes DIR and those above it. If any is new, flush has to cover the whole
# file system, and not only the paths that it is given.
parents() { [ -d "$1" ] || { _sync_option=-f && mkdir -p "$1"; }; }

# directories MODE DIR...: makes them. Another writer may be making them too.
# shellcheck disable=SC2174 # each directory that is to have MODE is named
directories() { mkdir -p -m "$@"; }

# running STAGE: succeeds if the script that made it runs on this machine. Sets _pid.
running() {
	_pid=${1#*-}
	_pid=${_pid%%-*}
	process "$_pid" && [ "$1" = ".gardenboot-$_pid-$_start_time-$_boot" ]
}

# abandoned STAGE...: ends the scripts of uploads that the client has given up. Their
# data may still arrive over a stalled link, and would replace what is written now.
abandoned() {
	_abandoned=" $* "
	for _name; do
		if running "$_name"; then kill "$_pid" 2>/dev/null; fi
	done
	return 0
}

# sweep DIR...: removes the stages that abandoned and killed scripts have left. We cannot
# see the processes of another machine or boot, so their stages stay for a day.
sweep() {
	for _dir; do
		for _path in "$_dir"/.gardenboot-[0-9]*-*[0-9a-f]; do
			_name=${_path##*/}
			case ${_name#*-} in
			*[!0-9a-f-]*) continue ;;
			*-"$_boot") case $_abandoned in *" $_name "*) ;; *) running "$_name" && continue ;; esac ;;
			*) [ "$(find "$_path" -prune -mtime +0 2>/dev/null)" ] || continue ;;
			esac
			rm -rf "$_path" 2>/dev/null
		done
	done
	return 0
}

# stage DIR...: makes a stage in each. It holds an empty file of its own name, by which
# publish knows that it is still the same directory.
stage() {
	umask 077
	# sh has no arrays, so each path gets a variable, and the commands name those.
	_variables=
	for _dir; do
		_stage_count=$((_stage_count + 1))
		eval "_stage_$_stage_count=\$_dir/\$_own_stage"
		_variables="$_variables \"\$_stage_$_stage_count\""
	done
	_cleanup="$_cleanup; rm -rf $_variables"
	eval "mkdir $_variables" || return
	for _dir; do true >"$_dir/$_own_stage/$_own_stage" || return; done
}

# unstage: removes the stages now, so that a flush covers that too.
unstage() { eval "$_cleanup" && _cleanup=:; }

# flush PATH...: puts these on the disk, or everything if one cannot be flushed alone.
flush() {
	_output=$(sync $_sync_option "$@" 2>&1) && return
	case $_output in *denied | *argument | *directory) sync ;; *) fail "$_output" ;; esac
}

# flushfs DIR...: flushes each file system that holds one of them, once.
flushfs() {
	_sync_option=-f _flushed=
	_devices=$(stat -c %d "$@") || return
	for _device in $_devices; do
		case $_flushed in *" $_device "*) ;; *) flush "$1" ;; esac
		_flushed="$_flushed $_device "
		shift
	done
}

# join STAGE: lets put write into the stages of another script.
join() {
	umask 077
	_own_stage=$1
}

# take FILE SIZE COUNT [OPERAND...]: lets dd copy COUNT blocks of SIZE bytes from standard
# input to FILE, and fails unless it reports that it has written them all.
#
# This form also suits the dd of uutils. Given two block sizes, that allocates their
# least common multiple, and some releases lose data that they write to a pipe.
take() {
	_file=$1 _size=$2 _count=$3
	shift 3
	_output=$(dd of="$_file" bs="$_size" count="$_count" iflag=fullblock status=noxfer "$@" 2>&1) || fail "${_output:-dd was killed}"
	case $_output in *"$_newline$_count+0 records out"*) ;; *) fail "the upload is incomplete: $_output" ;; esac
}

# put DIR NAME OFFSET LENGTH: LENGTH bytes follow, for that offset of a staged file.
put() {
	_file=$1/$_own_stage/$2
	if [ "$4" -eq 0 ]; then
		true >>"$_file"
	elif [ $(($4 % 65536)) -eq 0 ]; then
		# Small blocks spare dd the page faults of a large buffer.
		take "$_file" 65536 $(($4 / 65536)) seek="$3" oflag=seek_bytes conv=notrunc
	else
		take "$_file" "$4" 1 seek="$3" oflag=seek_bytes conv=notrunc
	fi
}

# unpack DIR LENGTH: a tar archive of staged files follows. It passes through the
# stage of DIR, under a name that no uploaded file can have.
unpack() {
	take "$1/$_own_stage/.gardenboot-$$-0" "$2" 1
	tar -x -o -m -p -f - <"$_file"
}

# staged DIR PROGRAM ARG...: runs stat, chmod, chown or mv in a stage.
staged() (
	cd -P "$1/$_own_stage" && shift && exec "$@"
)

# intact DIR: fails if the stage was removed. tar would make it again, with only the
# later files.
intact() {
	[ -f "$1/$_own_stage/$_own_stage" ] || fail "another program removed the unfinished upload: try again"
}

# confirm DIR SIZES NAME...: fails unless these staged files have these sizes.
confirm() {
	_dir=$1 _sizes=$2
	shift 2
	intact "$_dir"
	# shellcheck disable=SC2046 # one number for each file
	set -- $(staged "$_dir" stat -c %s "$@")
	[ "$*" = "$_sizes" ] || fail "the upload is incomplete: a file on the machine differs in size from what was sent"
}

# publish DIR NAME...: renames these from the stage of DIR into DIR.
publish() {
	_dir=$1
	shift
	intact "$_dir"
	staged "$_dir" mv -f "$@" .. 2>/dev/null || (cd -P "$_dir/$_own_stage" && merge "$@")
}

# merge NAME...: renames what mv has left, one by one. Another writer may have made
# a directory meanwhile, and then only the content of ours moves.
merge() {
	for _name; do
		if [ -d "$_name" ] && [ -d "../$_name" ] && [ ! -L "$_name" ] && [ ! -L "../$_name" ]; then
			merge "$_name"/* "$_name"/.[!.]* "$_name"/..?* || return
		elif [ -e "$_name" ] || [ -L "$_name" ]; then
			mv -f "$_name" "../${_name%/*}" || return
		fi
	done
}

# remove_directories DIR...: removes empty ones. Another writer may have been quicker.
remove_directories() {
	rmdir "$@" 2>/dev/null && return
	for _dir; do
		_output=$(rmdir "$_dir" 2>&1) || [ ! -e "$_dir" ] || fail "$_output"
	done
}

# apply PROGRAM ARG...: runs chmod, chown or rm.
apply() { "$@"; }
