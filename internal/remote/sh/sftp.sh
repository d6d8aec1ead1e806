# locate: sets _p to the SFTP server. The subsystem would not run under sudo.
locate() {
	_w=$(sed -n 's/^[[:space:]]*[Ss]ubsystem[[:space:]]*sftp[[:space:]]*\(\/[^[:space:]]*\).*/\1/p' /etc/ssh/sshd_config 2>/dev/null)
	for _p in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec/ssh /usr/libexec /usr/lib/misc /usr/lib64/misc /usr/local/libexec; do
		_w="$_w $_p/sftp-server"
	done
	for _p in $_w $(command -v sftp-server) "$(command -v sshd | sed 's,/[^/]*/sshd$,,')/libexec/sftp-server"; do
		if [ -x "$_p" ]; then return; fi
	done
	fail "found no sftp-server"
}

# serve: becomes that server, read-only.
serve() { exec "$_p" -R; }
