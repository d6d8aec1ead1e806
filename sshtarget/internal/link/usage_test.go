package link

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("A count of sessions learns the limit again after it has noticed an end too late", func() {
	var usage sessionUsage
	ask := func(granted bool) {
		usage.asking()
		usage.answered(granted)
	}
	for range 11 { // the server allows ten, and has closed one before the last
		ask(true)
	}
	usage.ended()
	for range maxSurprises {
		Expect(usage.hasRoom()).To(BeTrue())
		ask(false)
	}
	Expect(usage.hasRoom()).To(BeFalse())
	usage.ended()
	Expect(usage.hasRoom()).To(BeTrue())
})
