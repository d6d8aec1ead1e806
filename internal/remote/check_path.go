package remote

// WidenPath is the first part of a script that calls ctr or cloud-init as root. sudo
// sets PATH to its secure_path, which on many images lacks the directories into
// which these are installed. ctr is also looked for beside the running containerd.
const WidenPath = `export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/opt/bin"
command -v ctr >/dev/null || for process in $(grep -lsx containerd /proc/[0-9]*/comm); do
	# Any user can give a process that name, and must not choose what root runs.
	grep -qs '^Uid:[[:space:]]0[[:space:]]' "${process%/*}/status" || continue
	# The same goes for a container, whose paths are not the machine's.
	[ "$(readlink "${process%/*}/ns/mnt")" = "$(readlink /proc/self/ns/mnt)" ] || continue
	program=$(readlink "${process%/*}/exe") && PATH=$PATH:${program%/*}
done
`
