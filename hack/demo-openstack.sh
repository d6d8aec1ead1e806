#!/usr/bin/env bash
# What "make demo-openstack" runs in the lab: from an empty directory to a cluster, and back.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
show() { echo "\$ $*" >&2 && "$@"; }
read -r -a blanks <<<"$INIT_FLAGS"
login=(--config-dir "$work/shoot" --bastion-ingress-cidr "$INGRESS")

echo "provider-openstack and Gardener's controllers are real. The cloud is a mock, and gardenadm init and the machine driver are stand-ins."
show gardenboot init "$work/shoot" "${blanks[@]}"
show gardenboot plan --config-dir "$work/shoot"
show gardenboot up "${login[@]}"
show gardenboot exec "${login[@]}" --sudo -- kubectl --kubeconfig /etc/kubernetes/admin.conf get --raw /readyz
echo
show gardenboot down "${login[@]}" --all --force-running-cluster --confirm shoot--garden--demo
