# An API server on loopback, so that only the SSH tunnel reaches it.
pki=/etc/kubernetes/pki
exec kube-apiserver --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
	--tls-cert-file=$pki/apiserver.crt --tls-private-key-file=$pki/apiserver.key \
	--client-ca-file=$pki/ca.crt --anonymous-auth=false --enable-bootstrap-token-auth \
	--authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
	--etcd-servers=https://127.0.0.1:2379 --etcd-cafile=$pki/etcd/ca.crt \
	--etcd-certfile=$pki/apiserver-etcd-client.crt --etcd-keyfile=$pki/apiserver-etcd-client.key \
	--service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/12 \
	--service-account-key-file=$pki/sa.pub --service-account-signing-key-file=$pki/sa.key
