#!/usr/bin/env bash
# Installs the named sets of programs below $GARDENBOOT_TOOLS (default: .tools).
# A set that is up to date is left alone. Outside that directory, only Go's caches and
# micromamba's list of environments in ~/.conda change.
#
#   hack/install-tools.sh kubernetes ssh sudo dropbear shells userlands upstream openstack shellcheck lint
set -euo pipefail

kubernetes=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)
ssh=(openssh=10.5p1)
shells=(fish=4.6.0 tcsh=6.24.16 rsync=3.4.4)
shellcheck=(shellcheck=0.11.0)
lint=(golangci-lint=2.12.2)
apidiff=golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
provider_openstack=v1.59.1
micromamba_version=2.9.0-0

checkout=$(cd "$(dirname "$0")/.." && pwd)
tools=${GARDENBOOT_TOOLS:-$checkout/.tools}
mkdir -p "$tools"
tools=$(cd "$tools" && pwd -P)

say() { echo "install-tools: $*" >&2; }
die() { say "$*"; exit 1; }

# Sets $micromamba, fetching the program from its makers if need be.
find_micromamba() {
  micromamba=$(command -v micromamba) && return
  micromamba=$tools/micromamba-$micromamba_version
  [ -x "$micromamba" ] && return

  local platform
  case $(uname -sm) in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    "Darwin x86_64") platform=osx-64 ;;
    "Darwin arm64") platform=osx-arm64 ;;
    *) die "no micromamba is known for $(uname -sm); put one on PATH" ;;
  esac
  local url=${MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_version/micromamba-$platform}
  say "fetching $url to $micromamba"
  curl --fail --silent --show-error --location --output "$micromamba.part" "$url" ||
    die "cannot fetch micromamba; put one on PATH or set MICROMAMBA_URL"
  chmod +x "$micromamba.part"
  "$micromamba.part" --version >/dev/null 2>&1 || die "$url is not a micromamba program for this machine"
  mv "$micromamba.part" "$micromamba"
}

# from_conda SET PACKAGE=VERSION...
from_conda() {
  local dir=$tools/$1
  shift
  # The stamp is written last, so that an interrupted install is done again. It names the
  # directory because conda writes that path into the programs, which a move breaks.
  local stamp="$* in $dir"
  [ "$(cat "$dir/.installed" 2>/dev/null)" = "$stamp" ] && return
  find_micromamba
  say "installing $* from conda-forge to $dir"
  rm -rf "$dir"
  mkdir -p "$tools/cache"
  MAMBA_ROOT_PREFIX=$tools/cache XDG_CACHE_HOME=$tools/cache \
    "$micromamba" create --quiet --yes --override-channels --channel conda-forge --prefix "$dir" "$@"
  echo "$stamp" >"$dir/.installed"
}

install_apidiff() {
  local dir=$tools/apidiff want
  # It reads the compiler's output, so another Go needs another build.
  want="$apidiff $(go env GOVERSION)"
  [ "$(cat "$dir/.installed" 2>/dev/null)" = "$want" ] && return
  say "building $apidiff to $dir"
  GOBIN=$dir/bin go install "$apidiff"
  echo "$want" >"$dir/.installed"
}

install_kubernetes() {
  local program
  if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
    for program in etcd kube-apiserver; do
      [ -x "$KUBEBUILDER_ASSETS/$program" ] || die "KUBEBUILDER_ASSETS is $KUBEBUILDER_ASSETS, which holds no $program; correct or unset it"
    done
    # Its programs come first. The usual assets lack these, which then come from conda-forge.
    [ -x "$KUBEBUILDER_ASSETS/kubectl" ] && [ -x "$KUBEBUILDER_ASSETS/kubeadm" ] &&
      [ -x "$KUBEBUILDER_ASSETS/kube-controller-manager" ] && return
  fi
  from_conda kubernetes "${kubernetes[@]}"
}

# from_apt SET PACKAGE...: unpacks the system's packages, without installing them.
from_apt() {
  local dir=$tools/$1 work=$tools/cache/apt package
  shift
  say "unpacking the system's packages of $* to $dir, without installing them"
  rm -rf "$work" "$dir"
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial"
  local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o APT::Sandbox::User=root)
  # One broken source must not stop us; the download fails if the needed one is missing.
  "${apt[@]}" update || true
  (cd "$work" && "${apt[@]}" download "$@")
  for package in "$work"/*.deb; do
    dpkg-deb --extract "$package" "$work/root"
  done
  chmod -R a-s "$work/root"
  mv "$work/root" "$dir"
  rm -rf "$work"
}

# sudo must match the system's libraries, so its version is the system's and not pinned.
# The copy is not setuid: that bit is set only inside a sandbox host.
install_sudo() {
  # Only root's sandbox can run a real sudo.
  if [ "$(id -u)" != 0 ] || [ -x /usr/bin/sudo ] || [ -x "$tools/sudo/usr/bin/sudo" ]; then
    return
  fi
  command -v apt-get >/dev/null || die "the tests need /usr/bin/sudo; install your system's sudo package"
  from_apt sudo sudo
}

# conda-forge has no dropbear. Only root's sandbox can run it.
install_dropbear() {
  if [ "$(id -u)" != 0 ] || [ -x /usr/sbin/dropbear ] || [ -x "$tools/dropbear/usr/sbin/dropbear" ]; then
    return
  fi
  command -v apt-get >/dev/null || die "the tests need /usr/sbin/dropbear; install your system's dropbear package"
  from_apt dropbear dropbear-bin libtomcrypt1 libtommath1
}

# BusyBox and uutils, which a sandbox host can have in place of GNU's programs.
# Only root's sandbox can replace the system's programs.
install_userlands() {
  local dir=$tools/userlands
  if [ "$(id -u)" != 0 ] || { [ -x "$dir/bin/busybox" ] && [ -x "$dir/bin/coreutils" ]; }; then
    return
  fi
  command -v apt-get >/dev/null || die "the tests need BusyBox and uutils; copy their programs busybox and coreutils to $dir/bin"
  from_apt userlands busybox rust-coreutils
  mkdir -p "$dir/bin"
  ln -s ../usr/bin/coreutils "$dir/bin/"
  # Debian 12 has BusyBox in /bin, and later releases have it in /usr/bin.
  [ -e "$dir/bin/busybox" ] || ln -s ../usr/bin/busybox "$dir/bin/"
}

# Gardener's programs, and the full gardenboot, at the versions of test/interop/go.mod.
# Go's cache knows what is up to date.
install_upstream() {
  local dir=$tools/upstream module
  [ -d "$dir" ] || say "building Gardener's programs to $dir, which takes some minutes the first time"
  "$checkout/hack/quietly.sh" go build -C "$checkout/test/interop" -ldflags='-s -w' -o "$dir/bin/" tool
  module=$(go list -C "$checkout/test/interop" -m -f '{{.Dir}}' github.com/gardener/gardener)
  rm -rf "$dir/charts"
  mkdir "$dir/charts"
  cp -R --no-preserve=mode "$module/charts/gardener/provider-local" "$dir/charts/"
}

# provider-openstack with its chart, and our stand-in for its machine driver. The extension
# does not compile against our release of Gardener, so it is built from its own go.mod.
install_openstack() {
  local dir=$tools/openstack name=gardener-extension-provider-openstack
  local module=github.com/gardener/$name
  if [ "$(cat "$dir/.installed" 2>/dev/null)" != "$provider_openstack" ]; then
    say "building provider-openstack $provider_openstack to $dir, which takes some minutes"
    rm -rf "$dir"
    GOBIN=$dir/bin "$checkout/hack/quietly.sh" go install -ldflags='-s -w' "$module/cmd/$name@$provider_openstack"
    mkdir "$dir/charts"
    cp -R --no-preserve=mode "$(go env GOMODCACHE)/$module@$provider_openstack/charts/$name" "$dir/charts/"
    echo "$provider_openstack" >"$dir/.installed"
  fi
  "$checkout/hack/quietly.sh" go build -C "$checkout/test/interop" -ldflags='-s -w' -o "$dir/bin/" ./lab/cmd/machine-controller-manager-provider-openstack
}

[ $# -gt 0 ] || die "name the sets to install: kubernetes ssh sudo dropbear shells userlands upstream openstack shellcheck lint"
if command -v flock >/dev/null; then
  exec 9>"$tools/.lock"
  flock --nonblock 9 || { say "waiting for another install to $tools to end"; flock 9; }
fi
for set in "$@"; do
  if [ "$set" != lint ] && [ "$set" != shellcheck ] && [ "$(uname -s)" != Linux ]; then
    die "the demo and the tests on real programs need Linux; here, run: go test -short ./..."
  fi
  case $set in
    kubernetes) install_kubernetes ;;
    sudo) install_sudo ;;
    dropbear) install_dropbear ;;
    userlands) install_userlands ;;
    ssh) from_conda ssh "${ssh[@]}" ;;
    shells) from_conda shells "${shells[@]}" ;;
    upstream) install_upstream ;;
    openstack) install_openstack ;;
    shellcheck) from_conda shellcheck "${shellcheck[@]}" ;;
    lint)
      from_conda lint "${lint[@]}"
      install_apidiff
      ;;
    *) die "unknown set $set; there are: kubernetes ssh sudo dropbear shells userlands upstream openstack shellcheck lint" ;;
  esac
done
