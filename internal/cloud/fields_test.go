package cloud_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/cloud"
)

var _ = It("names only fields that exist for the takeover", func() {
	for _, c := range cloud.Known() {
		paths := []string{"InfrastructureConfig.", "WorkerConfig."} // for a Field that is not set
		for path := range c.Fields() {
			paths = append(paths, strings.ReplaceAll(path, "[]", ""))
		}
		Expect(paths).To(ContainElements("InfrastructureConfig."+string(c.Takeover.SafeWith), "WorkerConfig."+string(c.Takeover.UIDInHash)), c.Type)
		Expect(paths).To(ContainElement("InfrastructureConfig."+string(c.Takeover.OwnNetwork)), c.Type)
	}
})

var _ = It("requires only fields that exist", func() {
	for _, c := range cloud.Known() {
		fields := c.Fields()
		for path, required := range c.Required {
			for name := range strings.SplitSeq(strings.Join(required, "|"), "|") {
				Expect(fields[path+"."+name]).NotTo(BeEmpty(), "%s: %s.%s", c.Type, path, name)
			}
		}
	}
})
