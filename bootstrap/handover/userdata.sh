# shellcheck shell=sh
# The lines above set $user, and the public keys as the arguments.
set -eu
umask 077
PATH="$PATH:/usr/sbin:/sbin"
: "${user:?}"

# machine-controller-manager fills this in.
machine='<<MACHINE_NAME>>'

# Some clouds run this script at every boot, which must not bring back a key that
# was removed since. The marker names the machine, since its disk may become an image.
marker=/var/lib/gardenboot-login-made
if [ "$(cat "$marker" 2>/dev/null)" != "$machine" ]; then
	# gardenadm init names the node agent after this.
	(umask 022 && mkdir -p /var/lib/gardener-node-agent)
	printf %s "$machine" >/var/lib/gardener-node-agent/machine-name

	# With the password "*" the account has none, yet does not count as locked.
	id "$user" >/dev/null 2>&1 || useradd -m -p '*' "$user"
	home=$(getent passwd "$user" | cut -d: -f6)
	: "${home:?the user has no home directory}"

	# sudo comes before the key, so that the first login can use it. It skips a file
	# with a dot in its name, and so never reads half of this one.
	mkdir -p /etc/sudoers.d
	echo "$user ALL=(ALL) NOPASSWD:ALL" >/etc/sudoers.d/gardenboot.new
	chmod 440 /etc/sudoers.d/gardenboot.new
	mv -f /etc/sudoers.d/gardenboot.new /etc/sudoers.d/gardenboot

	# Some images leave sshd off, and it must come back after a reboot.
	systemctl enable sshd || systemctl enable ssh || true

	# cloud-init runs this once, so what a power cut loses would stay lost.
	sync

	mkdir -p "$home/.ssh"
	for key; do
		grep -qsxF -e "$key" "$home/.ssh/authorized_keys" || printf '\n%s\n' "$key" >>"$home/.ssh/authorized_keys"
	done
	chown "$user" "$home/.ssh" "$home/.ssh/authorized_keys"
	if command -v restorecon >/dev/null; then
		restorecon -R "$home/.ssh" || true
	fi

	# The key must be on the disk before the marker says so.
	sync
	printf %s "$machine" >"$marker"
fi

systemctl start sshd || systemctl start ssh || service sshd start || service ssh start
