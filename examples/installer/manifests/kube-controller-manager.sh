# A controller manager that only signs the certificate requests that were approved.
pki=/etc/kubernetes/pki
exec kube-controller-manager --controllers=csrsigning --leader-elect=false --secure-port=0 \
	--kubeconfig=/etc/kubernetes/super-admin.conf --master=https://127.0.0.1:6443 \
	--cluster-signing-cert-file=$pki/ca.crt --cluster-signing-key-file=$pki/ca.key
