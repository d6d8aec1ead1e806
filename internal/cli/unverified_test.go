package cli

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/flow"
)

var _ = It("A warning about an unverified host key stays, also where no status line is drawn", func(ctx context.Context) {
	const warning = "warning: the host key of m is not verified"
	var stderr strings.Builder
	Expect((&tool{stderr: &stderr}).withStatusLine(ctx, "Logging in", func(ctx context.Context) error {
		g := flow.New("bootstrap")
		g.Add(flow.Task{Name: "Log in to machines", Run: func(ctx context.Context) error {
			flow.Status(ctx, warning)
			flow.Status(ctx, "logged in to 1 of 1 machines")
			return nil
		}})
		_, err := g.Run(ctx, flow.Options{})
		return err
	})).To(Succeed())
	Expect(stderr.String()).To(Equal(warning + "\n"))
})
