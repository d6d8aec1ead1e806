package safetext_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestSafeText(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "safetext")
}
