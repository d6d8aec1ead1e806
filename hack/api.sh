#!/usr/bin/env bash
# Holds each public package against its baseline in api/, with apidiff.
#
#   hack/api.sh check    fails on any difference
#   hack/api.sh record   takes additions into the baseline, and fails on a breaking change
set -euo pipefail
cd "$(dirname "$0")/.."

mode=${1:-}
[ "$mode" = check ] || [ "$mode" = record ] || { echo "usage: hack/api.sh check|record" >&2; exit 2; }
apidiff=${GARDENBOOT_TOOLS:-$PWD/.tools}/apidiff/bin/apidiff
module=$(go list -m)
packages=$({ go list ./... && go list -C bootstrap/shoot .; } | sed "s|^$module/||" | grep -vE '(^|/)internal(/|$)|^(examples|test)/')

status=0
fail() { printf 'api: %s\n' "$*" >&2; status=1; }

for baseline in api/*.export; do
  package=$(basename "$baseline" .export | tr . /)
  [ ! -e "$baseline" ] || grep -qxF "$package" <<<"$packages" || fail "the package $package is gone, which breaks its users; bring it back"
done

for package in $packages; do
  baseline=$PWD/api/${package//\//.}.export
  changes="the package is new" breaking=
  if [ -e "$baseline" ]; then
    changes=$(cd "$package" && "$apidiff" "$baseline" .)
    [ -n "$changes" ] || continue
    breaking=$(cd "$package" && "$apidiff" -incompatible "$baseline" .)
  fi
  if [ -n "$breaking" ]; then
    fail "$package would break its users; keep the old API beside the new one:"$'\n'"$breaking"
  elif [ "$mode" = check ]; then
    fail "$package exports more than its baseline; if that is meant to stay for good, run make api:"$'\n'"$changes"
  else
    echo "api: recording $package"
    # -trimpath keeps the paths of whoever runs this out of the file.
    (cd "$package" && GOFLAGS="$(go env GOFLAGS) -trimpath" "$apidiff" -w "$baseline" .)
  fi
done
exit $status
