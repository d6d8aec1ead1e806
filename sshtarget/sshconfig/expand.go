package sshconfig

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// local describes the calling user and machine.
type local struct{ home, login, uid, machine string }

func currentLocal() (local, error) {
	home, err := os.UserHomeDir()
	l := local{home: home, login: os.Getenv("USER"), uid: strconv.Itoa(os.Getuid())}
	if current, userErr := user.Current(); userErr == nil { // a container's user may have no entry
		l.home = cmp.Or(l.home, current.HomeDir)
		l.login = current.Username[strings.LastIndex(current.Username, `\`)+1:] // Windows puts the domain first
	}
	if l.home == "" {
		return l, fmt.Errorf("find ~/.ssh: %w", err)
	}
	l.machine, _ = os.Hostname() // only for %l, which is then empty
	return l, nil
}

var placeholder = regexp.MustCompile(`%.?|\$\{[^}]*\}`)

// expand replaces OpenSSH's % tokens and ${VARIABLES}.
func (s *settings) expand(d directive, value string) (expanded string, err error) {
	shortMachine, _, _ := strings.Cut(s.machine, ".")
	tokens := map[string]string{
		"%%": "%", "%d": s.home, "%h": s.hostName(), "%i": s.uid, "%k": cmp.Or(s.value("hostkeyalias"), s.alias),
		"%L": shortMachine, "%l": s.machine, "%n": s.alias, "%p": cmp.Or(s.value("port"), "22"), "%r": s.userName(), "%u": s.login,
	}
	expanded = placeholder.ReplaceAllStringFunc(value, func(name string) string {
		replacement, ok := tokens[name]
		if name[0] == '$' {
			replacement, ok = os.LookupEnv(name[2 : len(name)-1])
		}
		if !ok {
			err = d.errorf("%s is not set or not supported", name)
		}
		return replacement
	})
	return expanded, err
}

// expandPath also replaces a leading ~ or ~user.
func (s *settings) expandPath(d directive, value string) (string, error) {
	if !strings.HasPrefix(value, "~") {
		return s.expand(d, value)
	}
	name, rest, _ := strings.Cut(filepath.ToSlash(value[1:]), "/")
	home := s.home
	if name != "" {
		owner, err := user.Lookup(name)
		if err != nil {
			return "", d.errorf("%w", err)
		}
		home = owner.HomeDir
	}
	rest, err := s.expand(d, rest)
	return filepath.Join(home, rest), err
}

// paths returns every path given for keyword, or else the defaults.
func (s *settings) paths(keyword string, defaults ...string) ([]string, error) {
	lines := s.lines[keyword]
	if len(lines) == 0 {
		return defaults, nil
	}
	var paths []string
	for _, d := range lines {
		for _, arg := range d.args {
			path, err := s.expandPath(d, arg)
			if err != nil {
				return nil, err
			}
			if !isOneOf(arg, "none") {
				paths = append(paths, path)
			}
		}
	}
	return paths, nil
}

// choice returns the value of keyword in lower case, or else the first choice.
func (s *settings) choice(keyword string, choices ...string) (string, error) {
	d, ok := s.first(keyword)
	if !ok {
		return choices[0], nil
	}
	if !isOneOf(d.args[0], choices...) {
		return "", d.errorf("%q is not one of %s", d.args[0], strings.Join(choices, ", "))
	}
	return strings.ToLower(d.args[0]), nil
}

// duration reads times such as 30, 2m and 1m30. Unset and none are zero.
func (s *settings) duration(keyword string) (time.Duration, error) {
	d, ok := s.first(keyword)
	if !ok || isOneOf(d.args[0], "none") {
		return 0, nil
	}
	text := strings.ToLower(d.args[0])
	if strings.TrimRight(text, "0123456789") != text {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, d.errorf("%q is not a time in seconds, minutes or hours, such as 30 or 2m", d.args[0])
	}
	return duration, nil
}
