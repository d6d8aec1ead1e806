package shootcheck

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/internal/scaffold"
)

// blankPattern matches the blanks that "gardenboot init" leaves. It knows their names,
// because a user may have typed a secret right behind one.
func blankPattern() *regexp.Regexp {
	var names []string
	for _, known := range cloud.Known() {
		for _, input := range scaffold.Inputs(known.Type) {
			names = append(names, input.Name)
		}
	}
	pattern := regexp.MustCompile(scaffold.BlankPrefix + "(?:" + strings.Join(names, "|") + ")")
	pattern.Longest()
	return pattern
}

// checkBlanks adds one fault for each blank, which names all files that have it.
func (c *checker) checkBlanks() {
	pattern, files := blankPattern(), map[string][]string{}
	for _, m := range c.objects {
		file := safetext.Line(m.Source.File)
		for _, blank := range pattern.FindAllString(string(m.JSON), -1) {
			if !slices.Contains(files[blank], file) {
				files[blank] = append(files[blank], file)
			}
		}
	}
	for _, blank := range slices.Sorted(maps.Keys(files)) {
		c.faults.Add(fmt.Errorf("replace %s in %s", blank, strings.Join(files[blank], " and ")))
	}
	c.hasBlanks, c.report.Incomplete = len(files) > 0, len(files) > 0
}
