package safetext_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// In these rows, each # stands for 50 columns of words.
var _ = DescribeTable("Fold", func(text, want string) {
	words := strings.NewReplacer("#", strings.Repeat("word ", 9)+"words")
	Expect(safetext.Fold(words.Replace(text))).To(Equal(words.Replace(want)))
},
	Entry("leaves short lines alone", "#: #\n#; #\n", "#: #\n#; #\n"),
	Entry("breaks after the last clause that fits", "#: #; #", "#: #;\n    #"),
	Entry("keeps the indentation", "  #: ##. #", "  #:\n      ##.\n      #"),
	Entry("breaks a list", "#, #, #", "#, #,\n    #"),
	Entry("breaks late rather than never", "###: #", "###:\n    #"),
	Entry("keeps a phrase whole", "###", "###"),
	Entry("keeps a command whole", "to remove it: kubectl patch '#: #, #'", "to remove it:\n    kubectl patch '#: #, #'"),
)
