# Starts the SFTP server as a program. As a subsystem of sshd it would not run under sudo.

# locate: sets _server to the one that sshd_config names, or else to one in a usual place.
locate() {
	_candidates=$(sed -n 's/^[[:space:]]*[Ss]ubsystem[[:space:]]*sftp[[:space:]]*\(\/[^[:space:]]*\).*/\1/p' /etc/ssh/sshd_config 2>/dev/null)
	for _dir in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec/ssh /usr/libexec /usr/lib/misc /usr/lib64/misc /usr/local/libexec; do
		_candidates="$_candidates $_dir/sftp-server"
	done
	for _server in $_candidates $(command -v sftp-server) "$(command -v sshd | sed 's,/[^/]*/sshd$,,')/libexec/sftp-server"; do
		if [ -x "$_server" ]; then return; fi
	done
	fail "found no sftp-server"
}

# serve: becomes that server, read-only.
serve() { exec "$_server" -R; }
