package sandbox_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("A host's programs", Label("real", "root"), func() {
	DescribeTable("are the chosen ones, for the login and under sudo",
		func(ctx SpecContext, o sandbox.HostOptions, want string) {
			const show = `sh -c 'for p in sh dd tar setsid flock; do p=$(readlink -f "$(which $p)"); printf "%s " "${p##*/}"; done 2>/dev/null'`
			client := login(startHost(ctx, o))
			Expect(output(client, "cd /tmp; "+show)).To(Equal(want))
			Expect(output(client, "cd /tmp; sudo -n "+show)).To(Equal(want))
		},
		Entry("GNU with bash", sandbox.HostOptions{Sh: "bash"}, "bash dd tar setsid flock "),
		Entry("GNU with ash", sandbox.HostOptions{Sh: "ash"}, "busybox dd tar setsid flock "),
		Entry("uutils with dash", sandbox.HostOptions{Userland: sandbox.Uutils, Sh: "dash"}, "dash coreutils tar setsid flock "),
		Entry("BusyBox", sandbox.HostOptions{Userland: sandbox.BusyBox, Shell: "sh"}, "busybox busybox busybox busybox  "),
		Entry("BusyBox with dash, on Dropbear", sandbox.HostOptions{Userland: sandbox.BusyBox, Sh: "dash", Dropbear: true}, "dash busybox busybox busybox  "),
	)
})
