package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// This file makes text fit for a condition. More people may read the owner than
// its Secrets, and a cloud, a webhook or a command may quote what it was given.

const (
	// shortestSecret spares values such as "true", which would garble the message.
	shortestSecret = 5
	// longestMessage is far below the 32,768 bytes that a condition may have.
	longestMessage = 2000
)

// secrets collects the values that a run has seen. The zero value has none.
type secrets struct {
	mu     sync.Mutex
	values map[string]bool
}

func (s *secrets) add(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	if value = strings.TrimSpace(value); len(value) >= shortestSecret {
		s.values[value] = true
	}
}

// addObjects adds the values of those objects that are Secrets.
func (s *secrets) addObjects(objects ...client.Object) {
	for _, obj := range objects {
		if secret, _ := obj.(*corev1.Secret); secret != nil {
			for _, value := range secret.Data {
				s.add(string(value))
			}
			for _, value := range secret.StringData {
				s.add(value)
			}
		}
	}
}

func (s *secrets) addEnv(pairs []string) {
	for _, pair := range pairs {
		_, value, _ := strings.Cut(pair, "=")
		s.add(value)
	}
}

// clean returns text without the secrets, as one line of limited length.
func (s *secrets) clean(text string) string {
	s.mu.Lock()
	known := safetext.Secrets(slices.Collect(maps.Keys(s.values)))
	s.mu.Unlock()
	text = strings.Join(strings.Fields(safetext.Line(known.Text(text))), " ")
	if len(text) > longestMessage {
		return strings.ToValidUTF8(text[:longestMessage], "") + "..."
	}
	return text
}

func (s *secrets) describe(err error) string { return s.clean(withoutOutput(err)) }

// withoutOutput returns the text of err without what a command has printed, and
// without the stack of a panic.
func withoutOutput(err error) string {
	text := err.Error()
	for _, exit := range errs.All[*sshtarget.ExitError](err) {
		text = strings.ReplaceAll(text, exit.Error(), fmt.Sprint("exit status ", exit.Code))
	}
	for _, panicked := range errs.All[*flow.PanicError](err) {
		text = strings.ReplaceAll(text, string(panicked.Stack), "")
	}
	return text
}
