# The checks that run on the machine before init. Each function succeeds only if
# it has seen what init needs, and otherwise says why on standard error.
# shellcheck shell=sh

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

is_root() {
	[ "$(id -u)" = 0 ] || fail "sudo runs commands as $(id -un), not as root"
}

# How cloud-init has ended is not our concern: the other checks find what is
# missing. It reports an error of an early stage while later ones still run, so
# after an error only its result file tells that it has ended.
first_boot_ended() {
	[ -d /run/cloud-init ] || return 0
	until [ -e /run/cloud-init/result.json ]; do
		answer=$(cloud-init status --wait 2>&1)
		case $answer in
		*"status: done"* | *"status: disabled"*) return 0 ;;
		*"status: "*) sleep 1 ;;
		*) fail "cloud-init does not tell whether it has ended: $answer" ;;
		esac
	done
}

# program_runs PROGRAM IS_GARDENADM PATH. An empty PATH stands for root's. Only
# gardenadm has a command that is known to be harmless.
program_runs() {
	PATH=${3:-$PATH}
	found=$(command -v "$1") || fail "$1 is not installed"
	case $found in
	*/*) [ -f "$found" ] && [ -x "$found" ] && [ -s "$found" ] || fail "$found is empty, or is no executable file" ;;
	esac
	[ "$2" = false ] || "$1" version >/dev/null || fail "$1 version has failed"
}

# gardenadm_is PROGRAM VERSION PATH. What follows a "+" does not change the release.
# A program that gives no answer is left to program_runs.
gardenadm_is() {
	PATH=${3:-$PATH}
	answer=$("$1" version 2>/dev/null) || return 0
	case $answer in
	"" | "gardenadm version $2" | "gardenadm version $2+"*) ;;
	*) fail "$1 says: $answer" ;;
	esac
}

containerd_serves_cri() {
	plugins=$(ctr plugins ls) || fail "containerd does not answer"
	printf '%s\n' "$plugins" | grep -Eq '^io\.containerd\.grpc\.v1 +cri .* ok *$' ||
		fail "containerd's CRI plugin is disabled or has failed: see disabled_plugins in /etc/containerd/config.toml"
}

# has_machine_name FILE NAME. User data of the caller's may not have written the file.
has_machine_name() {
	[ -s "$1" ] || { mkdir -p "${1%/*}" && printf %s "$2" >"$1"; } || exit
	[ "$(cat "$1")" = "$2" ] || fail "$1 holds $(head -c 100 "$1"), and not $2"
}

# Any of these directories may be a volume of its own.
has_disk_space() {
	configured=$(sed -n "s/^root *= *[\"']\(\/[^\"']*\).*/\1/p" /etc/containerd/config.toml 2>/dev/null)
	for dir in /var/lib "${configured:-/var/lib/containerd}" /var/lib/kubelet /var/lib/etcd /var/lib/etcd-main/data /var/lib/etcd-events/data; do
		has_room "$dir" 2048
	done
	for dir; do has_room "$dir" 256; done
}

# has_room DIR MIB. A directory that is missing will be made in its nearest parent.
has_room() {
	place=$1
	until [ -d "$place" ]; do place=$(dirname "$place"); done
	free=$(df -Pk "$place" | sed -n '$s/.* \([0-9][0-9]*\)  *[0-9][0-9]*% .*/\1/p')
	[ -n "$free" ] || fail "df does not tell how much is free in $place"
	[ $((free / 1024)) -ge "$2" ] || fail "$place has $((free / 1024)) MiB free, and needs $2"
	# df also shows free space on a volume that is read-only or out of inodes.
	probe=$(mktemp "$place/.space-check.XXXXXX") && rm "$probe" || exit
}

# clock_agrees SECONDS. Gardener dates a certificate back by one minute, and no further.
clock_agrees() {
	now=$(date +%s) || exit
	ahead=$((now - $1))
	[ "${ahead#-}" -le 60 ] || fail "its clock is $ahead s ahead of ours"
}

# has_no_cluster KUBECONFIG IS_GARDENADM
has_no_cluster() {
	pods=/etc/kubernetes/manifests
	absent "$1" /etc/kubernetes/admin.conf /etc/kubernetes/kubelet.conf /var/lib/kubelet/kubeconfig /var/lib/kubelet/kubeconfig-real \
		$pods/etcd* $pods/kube-apiserver* $pods/kube-controller-manager* $pods/kube-scheduler* \
		/var/lib/etcd/member /var/lib/etcd-main/data/* /var/lib/etcd-events/data/*
	unused 2379 2380 6443 10250 10257 10259
	# Another init may have been given a load balancer or a static pod on purpose.
	if [ "$2" = true ]; then
		absent $pods/*
		unused 443 2381 2382 2383
	fi
}

absent() {
	for file; do
		[ ! -e "$file" ] || [ "${file##*/}" = lost+found ] || fail "it belongs to a cluster: $file exists"
	done
}

# The kernel lists ports in hexadecimal, and 0A is the state of a listener.
unused() {
	sockets=$(cat /proc/net/tcp && { [ ! -e /proc/net/tcp6 ] || cat /proc/net/tcp6; }) || exit
	for port; do
		case $sockets in
		*":$(printf %04X "$port") 00000000:0000 0A "* | *":$(printf %04X "$port") 00000000000000000000000000000000:0000 0A "*)
			fail "a program listens on port $port, which the control plane needs"
			;;
		esac
	done
}

# has_manifests DIR PATTERN
has_manifests() {
	for kind in Shoot Project CloudProfile; do
		grep -rqE "$2$kind([^A-Za-z]|$)" "$1" || fail "$1 holds no $kind"
	done
}
