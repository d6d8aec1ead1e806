package cli

import (
	"context"
	"encoding/json"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// bootstrap/shoot/cmd/gardenboot tests the summary of a directory without a Worker.
var _ = Describe("The summary of a plan", func() {
	It("comes before the steps, and says that a Worker's provider configs are not checked", func(ctx context.Context) {
		Expect(runOffline(ctx, "", "plan -d "+manifests)).To(succeedWith(MatchRegexp(
			`(?s)^up would make ` + namespace + ` on aws.*Bastion: .*Not checked:.*a Worker of its own\n\nSTAGE`)))
	})

	It("is a document of its own for scripts", func(ctx context.Context) {
		var s planSummary
		Expect(json.Unmarshal([]byte(runOffline(ctx, "", "plan --summary --no-bastion -o json -d "+manifests).Stdout), &s)).To(Succeed())
		Expect(s).To(And(HaveField("Namespace", namespace), HaveField("Bastion", false),
			HaveField("Pools", HaveExactElements(HaveField("Name", "control-plane"), And(HaveField("Type", "m5.large"), HaveField("Later", false))))))
		Expect(runOffline(ctx, "", "plan --summary -o mermaid -d "+manifests)).To(failWith(1, "leave one out"))
	})
})
