// Package node initialises a Node as a cloud controller would. It takes the
// data from a [bootstrap.Machine], and needs no provider credentials.
//
// A kubelet with --cloud-provider=external registers its Node with a taint that
// keeps workloads away until the Node has been given its provider ID, addresses
// and labels. [Initialize] does that for one machine, [Wait] for several as they
// register, and [Task] as a step of a flow. [Targets] lists the Nodes for a load
// balancer. [NewJoinToken] makes the token with which a kubelet joins, and [Name]
// gives the name that it should join under.
//
// The client is one for the new cluster, such as from
// [bootstrap.Connector.RESTConfig]. It needs the rights to list, watch and patch
// nodes, and to patch nodes/status. Nothing here creates or deletes a Node.
package node
