#!/usr/bin/env bash
# Installs QEMU and builds an image for the guests, below $GARDENBOOT_TOOLS/vm (default:
# .tools/vm). What is up to date is left alone, and no system package is installed.
#
#   hack/install-vm.sh           the image for test/vm
#   hack/install-vm.sh cluster   the image for test/cluster; it needs "hack/install-tools.sh kubernetes"
set -euo pipefail

suite=bookworm
mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
host_packages=(qemu-system-x86 qemu-utils mmdebstrap e2fsprogs)
guest_packages=systemd-sysv,udev,dbus,libpam-systemd,cloud-init,openssh-server,sudo,procps,iproute2,e2fsprogs,linux-image-cloud-amd64
cluster_packages=containerd,runc,containernetworking-plugins,iptables,kmod,mount,busybox-static

checkout=$(cd "$(dirname "$0")/.." && pwd)
tools=${GARDENBOOT_TOOLS:-$checkout/.tools}
dir=$tools/vm
programs=$dir/programs

say() { echo "install-vm: $*" >&2; }
die() { say "$*"; exit 1; }

# Unpacks the packages, and those of their dependencies that the system lacks.
install_programs() {
  local work=$dir/apt deb
  say "unpacking ${host_packages[*]} to $programs, without installing them"
  rm -rf "$work" "$programs"
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$programs"
  local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o APT::Sandbox::User=root -o Debug::NoLocking=true)
  # One broken source must not stop us; the download fails if the needed one is missing.
  "${apt[@]}" update || true
  "${apt[@]}" install --download-only --reinstall --no-install-recommends "${host_packages[@]}"
  for deb in "$work"/cache/archives/*.deb; do
    dpkg-deb --extract "$deb" "$programs"
  done
  chmod -R a-s "$programs"
  rm -rf "$work"
}

# configure_guest ROOT
configure_guest() {
  cd "$1"
  # The seed disk is the only source, so that cloud-init never asks a metadata address.
  cat >etc/cloud/cloud.cfg.d/99-test.cfg <<END
datasource_list: [NoCloud]
network: {config: disabled}
locale: false
ssh_genkeytypes: [ed25519]
END
  # The first interface leads to the test, and the second to the other guest.
  local number=0 address
  for address in 10.0.2.15 192.0.2.1 192.0.2.2; do
    printf '[Match]\nMACAddress=52:54:00:00:00:0%s\n[Network]\nAddress=%s/24\nLinkLocalAddressing=no\n' \
      $number $address >etc/systemd/network/test-$number.network
    number=$((number + 1))
  done
  echo guest >etc/hostname
  printf '127.0.0.1 localhost guest bastion machine\n' >etc/hosts
  : >etc/resolv.conf
  : >etc/machine-id
  rm -f etc/ssh/ssh_host_*
  # Emulated, each program that a boot starts costs a noticeable time.
  find lib/systemd/system-generators -type f ! -name 'cloud-init*' -delete
  touch etc/.updated var/.updated
  # As on some clouds' images, sshd is off until the user data turns it on.
  chroot . sh -ec 'systemctl --quiet enable systemd-networkd
    mkdir -p /etc/systemd/system-preset
    echo "disable ssh.*" >/etc/systemd/system-preset/10-test.preset
    systemctl --quiet disable ssh
    systemctl --quiet mask systemd-timesyncd.service systemd-networkd-wait-online.service e2scrub_reap.service \
      apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer e2scrub_all.timer \
      getty.target modprobe@.service dev-hugepages.mount dev-mqueue.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
      sys-kernel-config.mount sys-fs-fuse-connections.mount systemd-binfmt.service systemd-pstore.service systemd-modules-load.service \
      systemd-update-utmp.service systemd-update-utmp-runlevel.service systemd-journal-flush.service ldconfig.service'
}

# build_image DIRECTORY PACKAGES SIZE [COMMAND...]: the command gets the root directory as its last argument.
build_image() {
  local image=$1 packages=$2 size=$3 root=$1/root
  shift 3
  say "building the Debian $suite image in $image, which takes some minutes"
  rm -rf "$image"
  mkdir -p "$image"
  # What mmdebstrap mounts stays in a mount namespace of its own. The kernel has NVMe and
  # ext4 built in, and so needs no initrd.
  INITRD=No unshare --mount --propagation private "$programs/usr/bin/mmdebstrap" --quiet --mode=root --variant=minbase \
    --include="$packages" --aptopt='Acquire::Check-Valid-Until "false"' \
    "$suite" "$root" "$mirror"
  (configure_guest "$root")
  [ $# = 0 ] || "$@" "$root"
  cp "$root"/boot/vmlinuz-* "$image/kernel"
  "$(find "$programs" -name mke2fs -type f)" -q -t ext4 -d "$root" "$image/root.img" "$size"
  rm -rf "$root"
}

# step DIRECTORY STAMP COMMAND...: the stamp is written last, so that an interrupted step is done again.
step() {
  [ "$(cat "$1/.installed" 2>/dev/null)" = "$2" ] && return
  if [ "$(id -u) $(uname -sm)" != "0 Linux x86_64" ] || ! command -v apt-get >/dev/null; then
    die "building the guests' image needs root on an x86-64 Debian system"
  fi
  "${@:3}"
  echo "$2" >"$1/.installed"
}

mkdir -p "$dir"
exec 9>"$dir/.lock"
flock --nonblock 9 || { say "waiting for another install to $dir to end"; flock 9; }
step "$programs" "${host_packages[*]}" install_programs
stamp="$suite $guest_packages $(declare -f configure_guest build_image | cksum)"
case ${1:-} in
  "") step "$dir/image" "$stamp" build_image "$dir/image" "$guest_packages" 2G ;;
  cluster)
    add_kubernetes=$checkout/hack/add-kubernetes.sh
    step "$dir/cluster-image" "$stamp $cluster_packages $(cat "$add_kubernetes" "$tools/kubernetes/.installed" | cksum)" \
      build_image "$dir/cluster-image" "$guest_packages,$cluster_packages" 6G "$add_kubernetes" "$tools/kubernetes/bin"
    ;;
  *) die "there is no image named $1" ;;
esac
