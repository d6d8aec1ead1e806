// Package inventory reads a list of self-managed machines, such as bare-metal
// servers for which the cluster gets no provider credentials. The result goes
// into [bootstrap.Config.Static], beside a Worker or alone. Nothing in this
// module deletes such a machine or its Node.
//
//	version: 1
//	machines:
//	  - name: metal-1
//	    addresses:
//	      - {type: ExternalIP, address: 203.0.113.11}
//	      - {type: InternalIP, address: 192.0.2.11}
//	    providerID: hrobot://321
//	    region: fsn1
//	    zone: fsn1-dc14
//	    instanceType: ax41
//	    user: root
//	    port: 22
//	    hostKey: ssh-ed25519 AAAA...
//	    direct: true
//
// Only name and addresses are required. The address types are those of a Node.
// Without a Hostname or InternalDNS address, the machine's Node is expected to
// have the machine's name. With direct, we connect straight to the machine's
// external addresses, even if the others are reached through a bastion, a jump
// host or a proxy.
package inventory
