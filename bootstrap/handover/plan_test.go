package handover_test

import (
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
)

var _ = DescribeTable("A plan has no task twice, and leaves out", func(change func(*handover.Config), leftOut ...string) {
	c, err := handover.Load(os.DirFS("testdata/manifests"))
	Expect(err).NotTo(HaveOccurred())
	change(&c)
	g := flow.New("plan")
	handover.AddTo(g, c)

	seen := map[string]bool{}
	for i, step := range g.Plan() {
		Expect(step.Skip).To(BeFalse(), step.Name)
		Expect(seen).NotTo(HaveKey(step.Name))
		Expect(leftOut).NotTo(ContainElement(step.Name))
		waitsForNothing := len(step.After) == 0
		Expect(waitsForNothing).To(Equal(i == 0), "%s has lost its place", step.Name)
		seen[step.Name] = true
	}
	Expect(seen).To(HaveKey("Run init"))
},
	Entry("a Bastion that is not wanted", func(c *handover.Config) { c.Bootstrap.Bastion = nil }, "Deploy Bastion", "Log in to bastion"),
	Entry("a migration that is not wanted", func(c *handover.Config) { c.SkipMigration = true },
		"Scale down machine-controller-manager", "Migrate extension resources", "Write ShootState"),
	Entry("what the manifests lack", func(c *handover.Config) { c.Infrastructure, c.DNSRecord, c.Manifests = nil, nil, nil },
		"Deploy Infrastructure", "Deploy DNSRecord", "Sync manifests"),
)
