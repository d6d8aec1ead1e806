#!/usr/bin/env bash
# Runs shellcheck on every shell script of the checkout: each file that ends in .sh
# or starts with a shell's #! line. A script that runs after others is checked after them.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=${GARDENBOOT_TOOLS:-$PWD/.tools}/shellcheck/bin:$PATH

libraries=internal/remote/sh

check() { shellcheck --format=gcc "$@"; }

# check_joined OPTION...: checks the script on standard input, and the files that it
# sources. Findings then have the names and lines of those files.
check_joined() { check --shell=sh --external-sources --check-sourced "$@" -; }

# Every sh that we support has "test -ef", which SC3013 warns of.
check_library() {
  printf '. %s\n' "$libraries/sudo.sh" "$libraries/base.sh" "$1" | check_joined --exclude=SC3013
}

# Go code sets these variables at the top of the user data. SC2174 says that
# "mkdir -p -m" leaves the parents' modes alone, which is what we want.
check_user_data() {
  printf 'export user authorized_key host_key host_public_key\n. %s\n' "$1" | check_joined --exclude=SC2174
}

check_file() {
  case $1 in
    */testdata/* | "$libraries"/sudo.sh | "$libraries"/base.sh) ;;
    "$libraries"/*.sh) check_library "$1" ;;
    */userdata*.sh) check_user_data "$1" ;;
    *)
      local first_line
      read -r first_line <"$1" || true
      if [[ $first_line =~ ^#!.*[/\ ](ba)?sh($|\ ) ]]; then
        check --external-sources "$1"
      elif [[ $1 == *.sh ]]; then
        check --shell=sh "$1"
      fi
      ;;
  esac
}

check_all() {
  local files file failed=0
  files=$(git ls-files --cached --others --exclude-standard) || return
  while read -r file; do
    [ ! -f "$file" ] || check_file "$file" || failed=1
  done <<<"$files"
  return "$failed"
}

# A finding in a file that precedes every library would be printed once for each.
check_all | awk '!seen[$0]++'
