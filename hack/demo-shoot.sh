#!/usr/bin/env bash
# What "make demo-shoot" runs in the lab: from a Shoot's directory to the new API server.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
show() { echo "\$ $*" >&2 && "$@"; }

echo "Gardener's controllers, the user data and sshd are real. gardenadm init and the pull of its image are stand-ins."
show gardenboot up --config-dir "$SHOOT_DIR" --bastion-ingress-cidr "$INGRESS" --skip-bastion-deletion

show gardenboot forward --config-dir "$SHOOT_DIR" --bastion-ingress-cidr "$INGRESS" --skip-bastion-deletion --kubeconfig-output "$work/tunnel.conf" &
until [ -s "$work/tunnel.conf" ]; do
  kill -0 $! # ends the script if forward has failed
  sleep 0.1
done
show kubectl --kubeconfig "$work/tunnel.conf" --cache-dir "$work" get --raw /readyz
echo
