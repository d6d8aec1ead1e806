package errs_test

import (
	"errors"
	"fmt"
	"io"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/errs"
)

var _ = It("words advice for a Go caller and for the tool, however it is wrapped", func() {
	var list errs.Problems
	list.Addf("%w: is empty", errs.GoOrTool("Init.Check", "--check"))
	list.Field("machine a", "set %w", errs.GoOrTool("Init.Checks", "--all-checks"))
	err := fmt.Errorf("plan: %w", errors.Join(io.EOF, list.Err(nil)))
	Expect(err).To(MatchError("plan: EOF\nInit.Check: is empty\nmachine a: set Init.Checks"))
	Expect(errs.ForTool(err)).To(Equal("plan: EOF\n--check: is empty\nmachine a: set --all-checks"))
})

var _ = DescribeTable("ForTool has no Go words", func(message, want string) {
	Expect(errs.ForTool(errors.New(message))).To(Equal(want))
},
	Entry(nil, "Worker.Spec.Pools[0].NodeTemplate: is required", "the Worker's spec.pools[0].nodeTemplate: is required"),
	Entry(nil, "DNSRecord.Namespace: is empty. Set it", "the DNSRecord's metadata.namespace: is empty. Set it"),
	Entry(nil, "wait for Worker a/b: context deadline exceeded", "wait for Worker a/b: timed out"),
)
