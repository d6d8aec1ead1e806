set -eu
umask 077
PATH="$PATH:/usr/sbin:/sbin"

# With the password "*" the account has none, yet does not count as locked.
id "$user" >/dev/null 2>&1 || useradd -m -p '*' "$user"
home=$(getent passwd "$user" | cut -d: -f6)
: "${home:?the user has no home directory}"

# Some clouds run this script at every boot.
mkdir -p "$home/.ssh"
if ! grep -qsxF -e "$authorized_key" "$home/.ssh/authorized_keys"; then
	printf '\n%s\n' "$authorized_key" >>"$home/.ssh/authorized_keys"
fi
chown "$user" "$home/.ssh" "$home/.ssh/authorized_keys"
if command -v restorecon >/dev/null; then
	restorecon -R "$home/.ssh" || true
fi

# Some images leave sshd off, and it must come back after a reboot.
systemctl enable sshd || systemctl enable ssh || true

# The host key comes last. A client that sees it can log in at once, and so
# never makes the failed attempts that get its address blocked.
if [ -n "$host_key" ]; then
	file=/etc/ssh/ssh_host_ed25519_key
	mkdir -p /etc/ssh
	printf '%s\n' "$host_public_key" >"$file.pub.new"
	chmod 644 "$file.pub.new"
	mv -f "$file.pub.new" "$file.pub"
	printf '%s' "$host_key" >"$file.new"
	sync
	mv -f "$file.new" "$file"
	if command -v restorecon >/dev/null; then
		restorecon "$file" "$file.pub" || true
	fi
	# An image that lists its host keys may have left this one out.
	if config=$(sshd -T 2>/dev/null) && ! printf '%s\n' "$config" | grep -qxF "hostkey $file"; then
		sed -i "1i HostKey $file" /etc/ssh/sshd_config
	fi
fi

# cloud-init runs this once, so what a power cut loses would stay lost.
sync
systemctl restart sshd || systemctl restart ssh || service sshd restart || service ssh restart
