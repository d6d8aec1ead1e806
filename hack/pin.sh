#!/usr/bin/env bash
# Makes bootstrap/shoot require the library at the last commit. That is the library
# which "go install" and "go get" give to the users of bootstrap/shoot.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/own-commit.sh

version=$(go list -C "$work" -m -f '{{.Version}}' "$module@$commit")
# test/interop requires bootstrap/shoot, so Go wants the same version there.
for dir in bootstrap/shoot test/interop; do
  go mod edit -C "$dir" -require="$module@$version"
  go mod tidy -C "$dir"
done
echo "bootstrap/shoot now requires the library at ${commit:0:12}. Commit that, and do not rebase or squash what came before."
