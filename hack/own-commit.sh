#!/usr/bin/env bash
# Sourced from the root of the checkout. It lets Go download the last commit as if it were
# published, from a git URL below $work, and cleans up when the script exits.

checkout=$PWD
module=$(go list -m)
commit=$(git rev-parse HEAD)
cache=$(go env GOMODCACHE)
work=$(mktemp -d)

# pinned_version prints the version of the library that bootstrap/shoot requires.
pinned_version() { awk -v module="$module" '$1 == module { print $2 }' "$checkout/bootstrap/shoot/go.mod"; }

# We work in your module cache, since in another Go would compile every dependency anew.
# forget takes our commits, and Go's clone of the repository, out of it again.
forget() {
  local path pinned hash
  pinned=$(pinned_version)
  for hash in "${commit:0:12}" "${pinned##*-}"; do
    for path in "$cache/$module"{,/bootstrap/shoot}@*-"$hash" "$cache/cache/download/$module"{,/bootstrap/shoot}/@v/*-"$hash".*; do
      [ ! -e "$path" ] || { chmod -R u+w "$path" && rm -rf "$path"; }
    done
  done
  for path in "$cache"/cache/vcs/*.info; do
    if grep -qs "https://$module\$" "$path"; then rm -rf "${path%.info}"{,.info,.lock}; fi
  done
}

# require_fresh_pin fails unless an installed tool would get the library of this commit.
require_fresh_pin() {
  local pinned
  pinned=$(pinned_version)
  pinned=${pinned##*-}
  if ! git merge-base --is-ancestor "$pinned" "$commit" 2>/dev/null; then
    echo "bootstrap/shoot requires the library at $pinned, which is not in this branch's history: run make pin, and commit" >&2
    return 1
  elif ! git diff --quiet "$pinned" "$commit" -- . ':!bootstrap/shoot' ':!test' ':!hack' ':!*.md' ':!*_test.go'; then
    echo "the library has changed since $pinned, which bootstrap/shoot requires: run make pin, and commit" >&2
    return 1
  fi
}

trap 'forget; rm -rf "$work"' EXIT
forget
git init --quiet --bare --initial-branch=main "$work/origin.git"
git push --quiet "$work/origin.git" "$commit:refs/heads/main"
export GOWORK=off GONOSUMDB=$module GONOPROXY=$module
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/origin.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
