// Package csr approves the certificate signing requests of kubelets by
// comparing them with the machines' names and addresses. It is for clusters in
// which no cloud controller does that.
//
// [Approve] goes through the requests once. [Run] keeps doing so until the
// context ends, and [Wait] until every machine has its serving certificate.
// [Task] is Wait as a step of a flow. A request is never denied: a doubtful one
// stays pending, for a later pass or for a person, and its [Decision] has the
// reason.
//
// A request is approved if all of this holds:
//
//   - Its signer is kubernetes.io/kube-apiserver-client-kubelet or
//     kubernetes.io/kubelet-serving, and its usages are those of a kubelet.
//   - Its signature is valid, and its subject is O=system:nodes and
//     CN=system:node:<name> and nothing more.
//   - The name is a Hostname or InternalDNS address of exactly one machine. A
//     self-managed machine with neither has its own name as its Hostname.
//   - That node sent it, in the group system:nodes. A client request may also
//     come from a bootstrap token, while no Node of the name exists.
//   - A client request holds no other name. A serving request holds at least one
//     DNS name or IP, each of them that machine's and no other machine's.
//
// The client is one for the new cluster. It needs the rights to get, list and
// watch certificatesigningrequests, to update their approval, to approve for the
// two signers, and to get nodes.
package csr
