#!/usr/bin/env bash
# Installs QEMU and builds the guests' image for test/vm, below $GARDENBOOT_TOOLS/vm
# (default: .tools/vm). What is up to date is left alone, and no system package is installed.
set -euo pipefail

suite=bookworm
mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
host_packages=(qemu-system-x86 qemu-utils mmdebstrap e2fsprogs)
guest_packages=systemd-sysv,udev,dbus,libpam-systemd,cloud-init,openssh-server,sudo,procps,iproute2,e2fsprogs,linux-image-cloud-amd64

checkout=$(cd "$(dirname "$0")/.." && pwd)
dir=${GARDENBOOT_TOOLS:-$checkout/.tools}/vm
programs=$dir/programs image=$dir/image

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
  printf '[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\nLinkLocalAddressing=no\n' >etc/systemd/network/test.network
  echo '/dev/vda / ext4 defaults 0 1' >etc/fstab
  echo guest >etc/hostname
  printf '127.0.0.1 localhost guest bastion machine\n' >etc/hosts
  : >etc/resolv.conf
  : >etc/machine-id
  rm -f etc/ssh/ssh_host_*
  # As on some clouds' images, sshd is off until the user data turns it on.
  chroot . sh -ec 'systemctl --quiet enable systemd-networkd
    mkdir -p /etc/systemd/system-preset
    echo "disable ssh.*" >/etc/systemd/system-preset/10-test.preset
    systemctl --quiet disable ssh
    systemctl --quiet mask systemd-timesyncd.service systemd-networkd-wait-online.service e2scrub_reap.service \
      apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer e2scrub_all.timer'
}

build_image() {
  local root=$image/root
  say "building the Debian $suite image in $image, which takes some minutes"
  rm -rf "$image"
  mkdir -p "$image"
  # What mmdebstrap mounts stays in a mount namespace of its own. A small initrd boots faster.
  # shellcheck disable=SC2016
  unshare --mount --propagation private "$programs/usr/bin/mmdebstrap" --quiet --mode=root --variant=minbase --include="$guest_packages" \
    --aptopt='Acquire::Check-Valid-Until "false"' \
    --setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d" && echo MODULES=list >"$1/etc/initramfs-tools/conf.d/test"' \
    --setup-hook='mkdir -p "$1/usr/share/initramfs-tools/modules.d" && printf "virtio_pci\nvirtio_blk\n" >"$1/usr/share/initramfs-tools/modules.d/test"' \
    "$suite" "$root" "$mirror"
  (configure_guest "$root")
  cp "$root"/boot/vmlinuz-* "$image/kernel"
  cp "$root"/boot/initrd.img-* "$image/initrd"
  "$(find "$programs" -name mke2fs -type f)" -q -t ext4 -d "$root" "$image/root.img" 2G
  rm -rf "$root"
}

# step DIRECTORY STAMP FUNCTION: the stamp is written last, so that an interrupted step is done again.
step() {
  [ "$(cat "$1/.installed" 2>/dev/null)" = "$2" ] && return
  [ "$(id -u) $(uname -sm)" = "0 Linux x86_64" ] && command -v apt-get >/dev/null ||
    die "building the guests' image needs root on an x86-64 Debian system"
  "$3"
  echo "$2" >"$1/.installed"
}

mkdir -p "$dir"
exec 9>"$dir/.lock"
flock 9
step "$programs" "${host_packages[*]}" install_programs
step "$image" "$suite $guest_packages $(declare -f configure_guest build_image | cksum)" build_image
