#!/usr/bin/env bash
# Runs a command and shows its output only if it fails. That keeps the lines of
# Go's downloads off the screen.
output=$("$@" 2>&1) || {
  code=$?
  echo "$output" >&2
  exit $code
}
