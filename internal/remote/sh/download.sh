# The calls that send files to the client. Each is the only one of its script.

export LC_ALL=C

# fetch PATH: prints a file. On standard error it then prints the length and, if the
# file has changed meanwhile, the hash that those bytes have now.
fetch() {
	anchored "$1"
	# Reading a pipe or a terminal might never end.
	if [ -e "$1" ] && [ ! -f "$1" ] && [ ! -d "$1" ]; then fail "it is not a regular file"; fi
	# cat words the error in the same way under every shell.
	if [ ! -f "$1" ] || [ ! -r "$1" ]; then exec cat "$1"; fi
	exec 3<"$1"
	_file=/proc/self/fd/3
	_before=$(stat -L -c %s%y $_file) && cat <&3 && read -r _ _length </proc/self/fdinfo/3 || return
	_hash=
	[ "$_before" = "$(stat -L -c %s%y $_file)" ] || _hash=$(hash_start $_file "$_length")
	echo "fetched $_length $_hash" >&2
}

# hash_start PATH LENGTH: prints the hash of the first LENGTH bytes of a file.
hash_start() { head -c "$2" "$1" | sha256sum; }

# archive DIR: prints a tree as tar.
archive() {
	anchored "$1"
	cd -P "$1" 2>/dev/null && exec tar -c -f - .
	# dash does not say why cd has failed, and ls does.
	ls -d "$1/." >/dev/null && fail "cannot enter it"
}
