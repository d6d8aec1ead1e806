#!/usr/bin/env bash
# Builds the full tool of the last commit for each platform, as "go install" would, and
# writes the archives and their checksums to a directory.
#
#   hack/dist.sh DIRECTORY OS/ARCHITECTURE...
set -euo pipefail
mkdir -p "$1"
dist=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/.."
. hack/own-commit.sh
require_fresh_pin

archives=()
for platform in "$@"; do
  os=${platform%/*} architecture=${platform#*/}
  name=gardenboot-${commit:0:12}-$os-$architecture
  echo "dist: building $name, which takes some minutes the first time" >&2
  # Go refuses GOBIN for another platform's program, and puts that somewhere below GOPATH.
  GOOS=$os GOARCH=$architecture CGO_ENABLED=0 GOBIN='' GOPATH=$work/$name GOMODCACHE=$cache \
    hack/quietly.sh go install -trimpath -ldflags='-s -w' "$module/bootstrap/shoot/cmd/gardenboot@$commit"
  program=$(find "$work/$name/bin" -type f)
  cp LICENSE "${program%/*}"
  if [ "$os" = windows ]; then
    archives+=("$name.zip")
    rm -f "$dist/$name.zip"
    (cd "${program%/*}" && zip --quiet "$dist/$name.zip" gardenboot.exe LICENSE)
  else
    archives+=("$name.tar.gz")
    tar -C "${program%/*}" -czf "$dist/$name.tar.gz" gardenboot LICENSE
  fi
done
cd "$dist"
shasum -a 256 "${archives[@]}" | tee SHA256SUMS
