# New files and directories are made in a stage, a private directory inside the
# one that they are meant for, and then renamed. Stages go when the script ends,
# however it ends; those of a killed script go when the next one sweeps.

export LC_ALL=C
umask 022
_c=:
_z=
_k=0
trap 'eval "$_c"' EXIT
trap 'exit 1' HUP INT PIPE TERM
trap 'fail "another Sync took the directory over while this one was idle: try again"' USR1

# need PROGRAM...
need() {
	for _p; do
		command -v "$_p" >/dev/null || fail "the machine lacks the program $_p: install it"
	done
}

# fetch PATH: prints a file, and then on standard error its length and, if it has
# changed meanwhile, the hash that those bytes have now.
fetch() {
	anchored "$1"
	# Reading a pipe or a terminal might never end.
	if [ -e "$1" ] && [ ! -f "$1" ] && [ ! -d "$1" ]; then fail "it is not a regular file"; fi
	# cat words the error in the same way under every shell.
	[ -f "$1" ] && [ -r "$1" ] || exec cat "$1"
	exec 3<"$1"
	_p=/proc/self/fd/3
	_v=$(stat -L -c %s%y $_p) && cat <&3 && read -r _ _w </proc/self/fdinfo/3 || return
	_e=
	[ "$_v" = "$(stat -L -c %s%y $_p)" ] || _e=$(head -c "$_w" $_p | sha256sum)
	echo "fetched $_w $_e" >&2
}

# archive DIR: prints a tree as tar.
archive() { anchored "$1" && cd -P "$1" && exec tar -c -f - .; }

# replaceable PATH: a rename must not take the place of /dev/null.
replaceable() {
	anchored "$1"
	[ -L "$1" ] || [ -f "$1" ] || [ ! -e "$1" ] || fail "it exists and is not a regular file"
}

# enter DIR MIRROR: later paths are below DIR. If it is missing, scans are empty.
enter() {
	anchored "$1"
	_m=
	if [ ! -e "$1" ] && [ ! -L "$1" ]; then
		_m=1
		return
	fi
	[ -d "$1" ] || fail "Not a directory"
	[ -x "$1" ] || fail "Permission denied"
	# A session starts in the login's home, under sudo too.
	cd -P . 2>/dev/null
	_h=$PWD
	cd -P "$1" || return
	[ "$2" = true ] || return 0
	if [ "$PWD" -ef / ]; then fail "it is the root directory, which Delete would empty"; fi
	while [ "${_h#*/}" != "$_h" ]; do
		if [ "$_h" -ef . ]; then fail "it is or holds the login's home, which Delete would empty: name a subdirectory"; fi
		_h=${_h%/*}
	done
}

# lock EMPTY: waits for other scripts to leave the directory, and keeps them out.
# If flock has something to say, it is missing or the file system has no locks.
lock() {
	[ -z "$_m" ] && [ -r . ] || return 0
	exec 9<.
	_i=0 _v=
	until _e=$(flock -n 9 2>&1) || [ "$_e" ]; do
		[ $((_i % 600)) != 0 ] || evict
		_i=$((_i + 1))
		sleep 0.05
	done
	[ "$1" = false ] || [ -z "$(ls -A)" ] || fail "another writer has made it meanwhile: try again"
}

# evict: ends the script that has the lock if it has read and written nothing since
# the last call. Behind a dead link it would keep the lock for hours.
evict() {
	_w= _group=
	for _p in /proc/[0-9]*; do
		[ "$_p/fd/9" -ef . ] && grep -qs ^lock: "$_p/fdinfo/9" || continue
		_w=$_w$(cat "$_p/io" 2>/dev/null)
		grep -qs "#files" "$_p/cmdline" && process "${_p#/proc/}"
	done
	if [ "$_v" = "$_group:$_w" ]; then
		[ "$_group" ] || fail "another user or program keeps it locked: try again when that has ended"
		kill -s USR1 -- "-$_group"
	fi
	_v=$_group:$_w
}

# format OWNERS: what scan and list print for each file.
format() {
	_f='%f/%s %n'
	if [ "$1" = true ]; then _f='%f/%s/%u/%U/%g/%G %n'; fi
}

# Each reply of the next four ends with a NUL.

# scan PATH...: two replies, the entries and the hashes of files up to 1 MiB.
scan() {
	[ "$_m" ] || stat -c "$_f" "$@" 2>/dev/null
	printf '\000'
	[ "$_m" ] || find "$@" -maxdepth 0 -type f -size -1025k -exec sha256sum {} + 2>/dev/null
	printf '\000'
}

# list: the entries of the whole tree, on this file system.
list() {
	[ "$_m" ] || find .// -xdev -exec stat -c "$_f" {} + 2>/dev/null
	printf '\000'
}

# hashes PATH...
hashes() {
	sha256sum "$@" 2>/dev/null
	printf '\000'
}

# targets PATH...: one reply for each, the link's target and a line break.
targets() {
	for _p; do
		readlink "$_p" 2>/dev/null
		printf '\000'
	done
}

# ready: an empty reply, which tells that all before it is done.
ready() { printf '\000'; }

# parents DIR: if it makes any, flush must cover more than the paths it is given.
parents() { [ -d "$1" ] || { _z=-f && mkdir -p "$1"; }; }

# directories MODE DIR...: parents first. Another writer may be making them too.
directories() { mkdir -p -m "$@"; }

# abandoned STAGE...: the writers of these wait on a link that was given up.
abandoned() { _a=" $* "; }

# sweep DIR...: removes the stages of dead writers.
sweep() {
	for _d; do
		for _p in "$_d"/.gardenboot-*-*; do
			_w=${_p##*/.gardenboot-}
			case $_w in *[!0-9-]*) continue ;; esac
			case $_a in
			*" .gardenboot-$_w "*) ;;
			*) process "${_w%-*}" && [ "$_start_time" = "${_w#*-}" ] && continue ;;
			esac
			rm -rf "$_p" 2>/dev/null
		done
	done
	return 0
}

# stage DIR...: each stage gets an empty file of its own name, as a mark.
stage() {
	umask 077
	_w=
	for _d; do
		_k=$((_k + 1))
		eval "_c$_k=\$_d/\$_stage"
		_w="$_w \"\$_c$_k\""
	done
	_c="$_c; rm -rf $_w"
	eval "mkdir $_w" || return
	for _d; do true >"$_d/$_stage/$_stage" || return; done
}

# unstage: removes the stages now, so that a flush covers that too.
unstage() { eval "$_c" && _c=:; }

# flush PATH...: puts these on the disk, or everything if one cannot be flushed alone.
flush() {
	_e=$(sync $_z "$@" 2>&1) && return
	case $_e in *denied | *argument | *directory) sync ;; *) fail "$_e" ;; esac
}

# flushfs DIR...: flushes each file system that holds one of them, once.
flushfs() {
	_z=-f _v=
	_w=$(stat -c %d "$@") || return
	for _d in $_w; do
		case $_v in *" $_d "*) ;; *) flush "$1" ;; esac
		_v="$_v $_d "
		shift
	done
}

# join STAGE: put writes into the stages of another script.
join() {
	umask 077
	_stage=$1
}

# put DIR NAME MIB LENGTH: LENGTH bytes follow, for that offset of a staged file.
# After a short read the input is at its end, so no later call runs.
put() {
	if [ "$4" -eq 0 ]; then
		true >>"$1/$_stage/$2"
	elif [ $(($4 % 65536)) -eq 0 ]; then
		# Small blocks spare dd the page faults of a large buffer.
		dd of="$1/$_stage/$2" bs=65536 seek=$(($3 * 16)) count=$(($4 / 65536)) iflag=fullblock conv=notrunc status=none
	else
		dd of="$1/$_stage/$2" ibs="$4" obs=1048576 seek="$3" count=1 iflag=fullblock conv=notrunc status=none
	fi
}

# unpack LENGTH: a tar archive of staged files follows.
# Should dd fail, the archive must not be read as calls.
unpack() {
	{ dd bs="$1" count=1 iflag=fullblock status=none || kill $$; } | tar -x -o -m -p -f -
}

# staged DIR PROGRAM ARG...: runs chmod, chown or mv in a stage.
staged() (
	cd -P "$1/$_stage" && shift && exec "$@"
)

# publish DIR NAME...: renames these from the stage of DIR into DIR.
publish() {
	_d=$1 && shift
	# tar would make a removed stage again, with only the later files.
	[ -f "$_d/$_stage/$_stage" ] || fail "another program removed the unfinished upload: try again"
	staged "$_d" mv -f "$@" .. 2>/dev/null || (cd -P "$_d/$_stage" && merge "$@")
}

# merge NAME...: the same for what is left, one by one. Another writer may have made
# a directory meanwhile, and then only the content of ours moves.
merge() {
	for _p; do
		if [ -d "$_p" ] && [ -d "../$_p" ] && [ ! -L "$_p" ] && [ ! -L "../$_p" ]; then
			merge "$_p"/* "$_p"/.[!.]* "$_p"/..?* || return
		elif [ -e "$_p" ] || [ -L "$_p" ]; then
			mv -f "$_p" "../${_p%/*}" || return
		fi
	done
}

# apply PROGRAM ARG...: runs chmod, chown, rm or rmdir.
apply() { "$@"; }
