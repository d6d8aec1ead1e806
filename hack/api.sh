#!/usr/bin/env bash
# Compares each public package with the last release, using apidiff, and prints what has changed.
# It fails on a breaking change that the newest section of CHANGELOG.md does not name, as
# `package.Name` or `package.Type.Member`. A package that is gone is named by its path.
set -euo pipefail
cd "$(dirname "$0")/.."

release=8e5a72e950675982023a3469605410551446c8f7

tools=${GARDENBOOT_TOOLS:-$PWD/.tools}
apidiff=$tools/apidiff/bin/apidiff
# Another Go may not read what this one's compiler wrote.
released=$tools/cache/api/$release-$(go env GOVERSION)
module=$(go list -m)
changelog=$(awk '/^## / { sections++ } sections == 1' CHANGELOG.md)

status=0
fail() {
  printf 'api: %s\n' "$*" >&2
  status=1
}

# Prints those of the working directory, as paths below it.
public_packages() {
  { go list ./... && go list -C bootstrap/shoot .; } | sed "s|^$module/||" | grep -vE '(^|/)internal(/|$)|^(examples|test)/'
}

# The list of packages is written last, so that an interrupted run starts again.
record_release() (
  rm -rf "$released"
  mkdir -p "$released"
  git archive "$release" | tar -x -C "$released"
  cd "$released"
  packages=$(public_packages)
  for package in $packages; do
    (cd "$package" && "$apidiff" -w api.export .)
  done
  echo "$packages" >packages
)

# in_changelog NAME
in_changelog() { grep -qF "\`$1\`" <<<"$changelog"; }

if [ ! -e "$released/packages" ]; then
  if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
    fail "this clone lacks the last release, $release: run git fetch --unshallow"
    exit 1
  fi
  record_release
fi

packages=$(public_packages)
# shellcheck disable=SC2013 # a package's path has no spaces
for package in $(sort -u "$released/packages" - <<<"$packages"); do
  if ! grep -qxF "$package" <<<"$packages"; then
    in_changelog "$package" || fail "the package $package is gone: bring it back, or give the upgrade step in CHANGELOG.md"
    continue
  elif ! grep -qxF "$package" "$released/packages"; then
    echo "api: the package $package is new"
    continue
  fi
  changes=$(cd "$package" && "$apidiff" "$released/$package/api.export" .)
  [ -z "$changes" ] || printf 'api: %s\n%s\n' "$package" "$changes"
  # apidiff lists the breaking changes first, with a method as "- (*Type).Method: removed".
  while read -r name; do
    name=${package##*/}.$name
    # No other module can call these two, since their argument has an internal type.
    case $name in bootstrap.Bind | handover.Bind) continue ;; esac
    in_changelog "$name" || fail "the change to $name breaks its users: take it back, or give the upgrade step in CHANGELOG.md"
  done < <(sed -nE '/^Compatible changes/q; s/[(*)]//g; s/^- ([[:alnum:]_.]+).*/\1/p' <<<"$changes")
done
exit $status
