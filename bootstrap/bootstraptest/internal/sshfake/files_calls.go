package sshfake

import (
	"crypto/rand"
	"fmt"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// fileState is what a script of the library [remote.Files] remembers between calls.
type fileState struct {
	missing    bool // says that the directory of "enter" does not exist
	withOwners bool
	stage      string
	stages     []string
	abandoned  []string
	locked     chan struct{} // the lock of the directory, once this script has it
}

func downloadCalls() map[string]call {
	return map[string]call{
		"fetch":      {1, 1, (*shell).fetch},
		"hash_start": {2, 2, (*shell).hashStart},
		"archive":    {1, 1, (*shell).archive},
	}
}

func fileCalls() map[string]call {
	nothing := func(*shell, []string) error { return nil }
	return map[string]call{
		"listen":             {0, 0, (*shell).listen},
		"need":               {0, many, nothing},
		"replaceable":        {1, 1, (*shell).replaceable},
		"enter":              {2, 2, (*shell).enter},
		"lock":               {1, 1, (*shell).lock},
		"await_lock":         {0, 0, (*shell).awaitLock},
		"format":             {1, 1, set(func(sh *shell, args []string) { sh.withOwners = args[0] == "true" })},
		"scan":               {1, many, (*shell).scan},
		"list":               {0, 0, (*shell).list},
		"hashes":             {1, many, func(sh *shell, args []string) error { return sh.print(sh.hashes(args, many)) }},
		"targets":            {1, many, (*shell).targets},
		"ready":              {0, 0, func(sh *shell, _ []string) error { return sh.print(endOfReply) }},
		"parents":            {1, 1, func(sh *shell, args []string) error { return sh.mkdirAll(args[0], 0o755) }},
		"directories":        {2, many, (*shell).directories},
		"abandoned":          {0, many, set(func(sh *shell, args []string) { sh.abandoned = args })},
		"sweep":              {1, many, set((*shell).sweep)},
		"stage":              {1, many, (*shell).makeStages},
		"unstage":            {0, 0, set(func(sh *shell, _ []string) { sh.removeStages() })},
		"flush":              {1, many, nothing},
		"flushfs":            {1, many, nothing},
		"join":               {1, 1, set(func(sh *shell, args []string) { sh.stage = args[0] })},
		"put":                {4, 4, (*shell).put},
		"unpack":             {2, 2, (*shell).unpack},
		"staged":             {2, many, (*shell).staged},
		"confirm":            {3, many, (*shell).confirm},
		"publish":            {2, many, (*shell).publish},
		"remove_directories": {1, many, (*shell).removeDirectories},
		"apply":              {1, many, (*shell).apply},
	}
}

// listen makes the numbered calls on standard input, until that ends.
func (sh *shell) listen([]string) error {
	numbering, known := remote.Numbering{Secret: rand.Text()}, fileCalls()
	sh.stage = fmt.Sprintf("%s%d-1-b0", remote.StagePrefix, sh.process.pid)
	if err := sh.print(numbering.Secret + " " + sh.stage + endOfReply); err != nil {
		return err
	}
	return sh.callAll(remote.Files, known, nil, numbering.Parse)
}
