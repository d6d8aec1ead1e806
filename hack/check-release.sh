#!/usr/bin/env bash
# Uses the last commit as its users will: from a module outside the checkout,
# with no replace directive, taken first from a git URL and then from a module
# zip. Each time it unit-tests and runs an installer, and installs and runs the
# command line tool, on the landscape. Then it cross-compiles the module.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
module=$(go list -m)
version=v0.0.1-check
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

say() { printf '\ncheck-release: %s\n' "$*" >&2; }

go mod download
go build -o "$work/landscape" ./test/rig/landscape/cmd/landscape
git init --quiet --bare "$work/origin.git"
git push --quiet "$work/origin.git" "HEAD:refs/tags/$version"

# The made-up version stays out of your module cache, which serves the dependencies.
dependencies=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
modules=$work/modules

# use NAME VARIABLE=VALUE... runs it all, with go fetching the module as the variables say.
use() {
  local dir=$work/$1
  local go=(env GOMODCACHE="$modules" GOWORK=off GOBIN="$dir/bin" GONOSUMDB="$module" "${@:2}" go)
  mkdir -p "$dir/unit"
  for file in main.go install.go join.go; do
    git show "HEAD:examples/installer/$file" >"$dir/$file"
  done
  git show HEAD:bootstrap/bootstraptest/example_test.go >"$dir/unit/example_test.go"
  (
    cd "$dir"
    "${go[@]}" mod init example.com/installer
    "${go[@]}" get "$module@$version"
    "${go[@]}" mod tidy
    "${go[@]}" test ./unit
    "${go[@]}" install .
    cd /
    "${go[@]}" install "$module/examples/gardenboot@$version"
  )
  "$work/landscape" -- "$dir/bin/installer" --kubeconfig '{kubeconfig}' --worker '{worker}' --ssh-key '{ssh-key}' \
    --ingress '{ingress}' --manifests "$checkout/examples/installer/manifests"
  "$work/landscape" -- "$dir/bin/gardenboot" up -d '{manifests}' --bastion-ingress-cidr '{ingress}' --kubeconfig-output "$dir/admin.conf"
  grep -q client-certificate-data "$dir/admin.conf"
}

say "from a git URL"
use git GOPROXY="$dependencies" GONOPROXY="$module" \
  GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/origin.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"

say "from a module zip"
# What go made of the tag becomes a proxy, and every other trace of the module goes.
mkdir -p "$work/proxy/$module"
mv "$modules/cache/download/$module/@v" "$work/proxy/$module/"
chmod -R u+w "$modules/$module@$version"
rm -rf "$modules/$module@$version" "$modules/cache/vcs" "$work/origin.git"
use zip GOPROXY="file://$work/proxy,$dependencies" GONOPROXY=none

for target in darwin/arm64 windows/amd64; do
  say "cross-compiling for $target"
  GOOS=${target%/*} GOARCH=${target#*/} CGO_ENABLED=0 go build ./flow/... ./sshtarget/... ./bastion/... ./bootstrap/... ./examples/...
done
say "passed"
