# A single etcd on loopback, which admits only holders of a client certificate.
pki=/etc/kubernetes/pki/etcd
exec etcd --data-dir=/var/lib/etcd --logger=zap \
	--listen-client-urls=https://127.0.0.1:2379 --advertise-client-urls=https://127.0.0.1:2379 \
	--client-cert-auth --trusted-ca-file=$pki/ca.crt --cert-file=$pki/server.crt --key-file=$pki/server.key \
	--listen-peer-urls=https://127.0.0.1:2380 \
	--peer-client-cert-auth --peer-trusted-ca-file=$pki/ca.crt --peer-cert-file=$pki/peer.crt --peer-key-file=$pki/peer.key
