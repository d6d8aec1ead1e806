// Package landscape runs what gardenboot talks to, for the demo, the end-to-end
// tests and the benchmarks: a real kube-apiserver and etcd with Gardener's CRDs,
// the real machine-controller-manager, a small extension of type "local", and
// VMs that are sandbox hosts with a real sshd.
//
// A program calls [Enter], and a test binary [EnterTest], before anything else.
// One [Landscape] then serves many tests, each with a [Shoot] of its own:
//
//	l, err := landscape.Start(ctx, landscape.Options{})
//	...
//	shoot, err := l.NewShoot(ctx, landscape.ShootOptions{HostnameOnly: true})
//	...
//	conn, err := bootstrap.Run(ctx, bootstrap.Config{
//		Client:  shoot.Client,
//		Worker:  shoot.Worker(landscape.Pool{Name: "cp", Machines: 3}),
//		Bastion: &bastion.Options{Ingress: []netip.Prefix{shoot.Ingress}},
//		SSH:     sshtarget.Config{Signers: []ssh.Signer{shoot.Signer}},
//	})
//
// Specs on it carry the labels "real" and "namespaces".
package landscape
