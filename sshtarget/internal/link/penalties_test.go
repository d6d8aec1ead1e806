package link

import (
	"math/rand/v2"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
)

var _ = ginkgo.It("Spacing logins keeps any run of failures below sshd's threshold, and never stalls", func() {
	random := rand.New(rand.NewPCG(uint64(ginkgo.GinkgoRandomSeed()), 0))
	for range 100 {
		var p penalties
		now, owed := time.Unix(1, 0), time.Duration(0)
		for range 30 {
			gomega.Expect(p.nextLogin(0).Sub(now)).To(gomega.BeNumerically("<=", 10*time.Second))
			underWay := random.IntN(4)
			wait := max(p.nextLogin(underWay).Sub(now), 0)
			now, owed = now.Add(wait), max(owed-wait, 0)

			penalty := []time.Duration{0, time.Second, time.Second, 5 * time.Second}[random.IntN(4)]
			for range 1 + underWay {
				p.failed(now, penalty)
				owed += penalty
				penalty = time.Second // the others give up
			}
			gomega.Expect(owed).To(gomega.BeNumerically("<", 15*time.Second))
		}
	}
})

var _ = ginkgo.It("Wait leaves room for the logins under way before it starts another", func() {
	now := time.Unix(100, 0)
	idle := &candidate{}
	r := dial{retry: true, penalties: &penalties{clearAt: now.Add(8 * time.Second)}, candidates: []*candidate{{running: &login{}}, {running: &login{}}, idle}}
	next, at := r.next()
	gomega.Expect(next).To(gomega.BeIdenticalTo(idle))
	gomega.Expect(at).To(gomega.Equal(now.Add(2 * time.Second)))
})
