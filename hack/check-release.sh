#!/usr/bin/env bash
# Uses the last commit as its users will: from a module outside the checkout,
# with no replace directive, taken first from a git URL and then from a module
# zip. Each time it unit-tests and runs an installer, and installs and runs the
# command line tool, on the landscape. From the git URL it also installs the full
# tool, and runs it and a program on bootstrap/shoot. It builds the tutorial's
# module as that page says, and cross-compiles the library.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/own-commit.sh
require_fresh_pin

say() { printf '\ncheck-release: %s\n' "$*" >&2; }

say "building the landscape. With empty caches, the whole check takes about half an hour"
go build -o "$work/landscape" ./test/rig/landscape/cmd/landscape

# outside DIRECTORY PATH... changes to a new module that holds these paths of the commit.
outside() {
  mkdir "$1" && cd "$1"
  git -C "$checkout" archive "$commit" "${@:2}" | tar -x
  go mod init example.com/outside
}

# use_library NAME VERSION
use_library() (
  export GOBIN=$work/$1/bin
  outside "$work/$1" examples/installer examples/tutorial
  rm examples/installer/*_test.go # they use the repository's test rig
  go get "$module@$2"
  go mod tidy
  go test -count=1 ./examples/tutorial
  go install ./examples/installer
  go install "$module/examples/gardenboot@$2"

  cd "$checkout"
  "$work/landscape" -- "$GOBIN/installer" --kubeconfig '{kubeconfig}' --worker '{worker}' --ssh-key '{ssh-key}' \
    --ingress '{ingress}' --manifests "$work/$1/examples/installer/manifests"
  "$work/landscape" -- "$GOBIN/gardenboot" up -d '{manifests}' --bastion-ingress-cidr '{ingress}' --kubeconfig-output "$work/$1/admin.conf"
  grep -q client-certificate-data "$work/$1/admin.conf"
)

# The commands are those of docs/shoot.md.
use_shoot() (
  outside "$work/shoot" examples/shoot bootstrap/shoot/example_test.go
  GOBIN=$PWD go install "$module/bootstrap/shoot/cmd/gardenboot@$commit"
  ./gardenboot version | tee version.txt
  grep -q "${commit:0:12}" version.txt
  grep -Eq '^Gardener: +v1\.[0-9]+\.[0-9]+$' version.txt
  ./gardenboot plan -d examples/shoot

  go get "$module/bootstrap/shoot@$commit"
  go mod tidy
  go test -count=1 -vet=off -v ./bootstrap/shoot
)

# tutorial_block LANGUAGE NUMBER prints a code block of the tutorial.
tutorial_block() {
  awk -v fence='```'"$1" -v number="$2" '/^```/ { inside = $0 == fence && ++seen == number; next } inside' "$work/tutorial/gardenboot/docs/tutorial.md"
}

follow_tutorial() (
  git clone --quiet "$work/origin.git" "$work/tutorial/gardenboot"
  cd "$work/tutorial/gardenboot"
  eval "$(tutorial_block sh 2)"
  tutorial_block go 2 >install.go
  tutorial_block go 3 >install_test.go
  eval "$(tutorial_block sh 3)"
  test -x hello
)

say "the tutorial's module, from a clone"
follow_tutorial

say "the library, from a git URL"
use_library git "$commit"
version=$(go list -C "$work/git" -m -f '{{.Version}}' "$module")

say "bootstrap/shoot, from a git URL"
use_shoot

say "the library, from a module zip"
# What go made of the commit becomes a proxy, and every other trace of it goes.
mkdir -p "$work/proxy/$module/@v"
cp "$cache/cache/download/$module/@v/$version".{info,mod,zip} "$work/proxy/$module/@v/"
echo "$version" >"$work/proxy/$module/@v/list"
cp "$work/proxy/$module/@v/$version.info" "$work/proxy/$module/@latest"
forget
rm -rf "$work/origin.git"
GOPROXY="file://$work/proxy,$(go env GOPROXY)" GONOPROXY=none use_library zip "$version"

for target in darwin/arm64 windows/amd64; do
  say "cross-compiling for $target"
  GOOS=${target%/*} GOARCH=${target#*/} CGO_ENABLED=0 go build ./flow/... ./sshtarget/... ./bastion/... ./bootstrap/... ./examples/...
done
say "passed"
