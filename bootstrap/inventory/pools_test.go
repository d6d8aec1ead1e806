package inventory_test

import (
	"context"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
)

var _ = Describe("An inventory with pools and a first machine", func() {
	const path = "testdata/v1-pools.yaml"
	named := func(name string) OmegaMatcher { return HaveField("Name", name) }

	It("lists that machine first, and only the chosen pools", func(ctx context.Context) {
		machines, err := inventory.Read(path)
		Expect(err).NotTo(HaveOccurred())
		list := func(pools ...string) ([]bootstrap.Machine, error) {
			return bootstrap.ListMachines(ctx, bootstrap.Config{Static: machines, Pools: pools})
		}
		Expect(list("cp")).To(HaveExactElements(named("cp-b"), named("cp-a")))
		Expect(list()).To(HaveExactElements(named("cp-b"), named("apps-a"), named("cp-a")))
		Expect(list("cp", "typo")).Error().To(MatchError(ContainSubstring(`no machine has the pool "typo"`)))
	})

	DescribeTable("is refused", func(line, problem string) {
		text, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		Expect(inventory.Parse([]byte(strings.Replace(string(text), "pool: apps", line, 1)))).Error().To(MatchError(ContainSubstring(problem)))
	},
		Entry("with two first machines", "first: yes", "line 16: duplicate first"),
		Entry("with a position", "first: 1", "neither true nor false"),
		Entry("with a space in a pool", "pool: my apps", `pool "my apps"`),
	)
})
