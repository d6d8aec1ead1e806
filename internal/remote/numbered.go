package remote

import (
	"fmt"
	"strings"
)

// PaddingAfterContent is how many spaces follow the content of [Put] and [Unpack].
// Some releases of uutils' dd read up to 8 KiB more than they copy. They then take
// these spaces and not the next call, and the shell skips those that are left.
const PaddingAfterContent = 8 << 10

// Listen prepares a script for uploads, in which file content and calls share
// standard input. From then on the script runs only lines that a [Numbering] has
// labelled, and fails on anything else, so that the content of a file is never run.
// Read the reply with [ParseListening].
func Listen() Call { return call("listen") }

// ParseListening reads the reply to [Listen]. stage is the name of the script's stages.
func ParseListening(reply string) (n *Numbering, stage string, err error) {
	secret, stage, _ := strings.Cut(reply, " ")
	if secret == "" || strings.ContainsFunc(secret, needsQuotes) || !InStage(stage) || strings.Contains(stage, "/") {
		return nil, "", fmt.Errorf("the machine's sh has sent the unexpected reply %.120q: is this Linux, with /proc mounted?", reply)
	}
	return &Numbering{Secret: secret}, stage, nil
}

// Numbering labels the calls that follow [Listen], in the order in which they are sent.
type Numbering struct {
	// Secret was chosen by the script, and is on no command line.
	Secret string
	count  int
}

func (n *Numbering) nextLabel() string {
	n.count++
	return fmt.Sprintf("%s.%d", n.Secret, n.count)
}

// Line returns the next call as a line with its label at both ends.
func (n *Numbering) Line(c Call) (string, error) {
	line, err := c.Line()
	if err != nil {
		return "", err
	}
	label := n.nextLabel()
	return label + " " + strings.TrimSuffix(line, "\n") + " #" + label + "\n", nil
}

// Parse is the inverse of [Numbering.Line], and skips padding.
func (n *Numbering) Parse(line string) (Call, error) {
	label := n.nextLabel()
	line, starts := strings.CutPrefix(strings.TrimLeft(line, " "), label+" ")
	line, ends := strings.CutSuffix(line, " #"+label+"\n")
	if !starts || !ends {
		return Call{}, fmt.Errorf("call %d lacks its label", n.count)
	}
	return ParseCall(line)
}
