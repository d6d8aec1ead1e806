#!/bin/sh
# This is a stand-in for gardenadm, and not gardenadm. Its "init" starts a real
# etcd and kube-apiserver and writes /etc/kubernetes/admin.conf. It restores
# nothing from the manifests. No kubelet runs, so it registers a ready Node itself.
set -eu
state=/var/lib/gardenadm
pki=/etc/kubernetes/pki

say() { echo "gardenadm stand-in: $*"; }
die() {
	say "$*" >&2
	exit 1
}

[ "${1-}" != version ] || exec echo "gardenadm version v1.155.2"
[ "${1-}" = init ] && [ "${2-}" = -d ] && [ $# -ge 3 ] || die "usage: gardenadm init -d DIR"
[ "$(id -u)" = 0 ] || die "init needs root"
[ -d "$3" ] || die "$3 is not a directory"
mkdir -p $state /etc/kubernetes
date >>$state/init-runs
say "run $(wc -l <$state/init-runs) of init, with $(find "$3" -type f | wc -l) manifest files"

while [ -e $state/hold-init ]; do sleep 0.1; done
[ ! -e $state/fail-init ] || die "failing, because $state/fail-init exists"
[ ! -e $state/started ] || die "this machine has a control plane already"

name=$(uname -n)
address=$(getent ahostsv4 "$name" | { read -r first _ && echo "$first"; })
cat >$state/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "$address"}
nodeRegistration: {name: stand-in, criSocket: "unix:///nonexistent"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short | sed 's/[-+].*//')
encryptionAlgorithm: ECDSA-P256
controlPlaneEndpoint: "$address:6443"
apiServer: {certSANs: [localhost, 127.0.0.1, "$name"]}
END
say "making certificates and kubeconfigs"
for phase in "certs all" "kubeconfig admin" "kubeconfig super-admin"; do
	# shellcheck disable=SC2086 # A phase is two words.
	kubeadm init phase $phase --config $state/kubeadm.yaml >>/var/log/kubeadm.log 2>&1 || die "$(tail -n 5 /var/log/kubeadm.log)"
done

say "starting etcd and kube-apiserver"
touch $state/started
setsid etcd --data-dir /var/lib/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
	--listen-peer-urls http://127.0.0.1:2380 </dev/null >/var/log/etcd.log 2>&1 &
setsid kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$address" --endpoint-reconciler-type none \
	--authorization-mode Node,RBAC --enable-bootstrap-token-auth --service-cluster-ip-range 10.96.0.0/12 \
	--client-ca-file $pki/ca.crt --tls-cert-file $pki/apiserver.crt --tls-private-key-file $pki/apiserver.key \
	--service-account-key-file $pki/sa.pub --service-account-signing-key-file $pki/sa.key \
	--service-account-issuer https://kubernetes.default.svc </dev/null >/var/log/kube-apiserver.log 2>&1 &
server=$!
echo $server >$state/kube-apiserver.pid

export KUBECONFIG=/etc/kubernetes/super-admin.conf
deadline=$(($(date +%s) + 180))
until kubectl get --raw /readyz >/dev/null 2>&1; do
	kill -0 $server 2>/dev/null && [ "$(date +%s)" -lt $deadline ] || die "kube-apiserver did not get ready: $(tail -n 5 /var/log/kube-apiserver.log)"
	sleep 0.5
done
kubectl create clusterrolebinding kubeadm:cluster-admins --clusterrole cluster-admin --group kubeadm:cluster-admins >/dev/null
kubectl create --raw /api/v1/nodes -f - >/dev/null <<END
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "$name"},
 "status": {"conditions": [{"type": "Ready", "status": "True", "message": "no kubelet runs; this Node is a stand-in"}]}}
END
say "the API server is ready; its kubeconfig is /etc/kubernetes/admin.conf"
