package safetext

import (
	"encoding/base64"
	"strings"
)

// This file takes secrets out of text that comes from elsewhere. A webhook,
// a cloud's API or a remote command may quote what it was sent.

// Secrets are the values that must not be shown. The zero value hides nothing.
type Secrets []string

// Text returns text with "[hidden]" in place of each secret, be it written
// plainly or as a part of a longer text in base64.
func (s Secrets) Text(text string) string { return Hide(text, "[hidden]", s.Forms()...) }

// Forms returns the strings that [Secrets.Text] hides.
func (s Secrets) Forms() []string {
	var forms []string
	for _, secret := range s {
		forms = append(forms, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		// Base64 encodes groups of three bytes, and the secret can start anywhere in one.
		for offset := range min(3, len(secret)) {
			part := secret[offset:]
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(part[:len(part)/3*3])))
		}
	}
	return forms
}

// Error returns err with its message passed through [Secrets.Text]. The result
// matches what err matches in errors.Is and errors.As. Nil stays nil.
func (s Secrets) Error(err error) error {
	if err == nil {
		return nil
	}
	text := s.Text(err.Error())
	if text == err.Error() {
		return err
	}
	return &redactedError{text: text, cause: err}
}

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }

// Hide returns text with mask in place of each secret. Secrets that overlap
// or touch become one mask, so that no part of either is left.
func Hide(text, mask string, secrets ...string) string {
	hidden := make([]bool, len(text))
	for _, secret := range secrets {
		for start := 0; secret != ""; start++ {
			found := strings.Index(text[start:], secret)
			if found < 0 {
				break
			}
			start += found
			for i := range len(secret) {
				hidden[start+i] = true
			}
		}
	}
	return Mask(text, mask, hidden)
}

// Mask returns text with one mask in place of each run of bytes for which hidden is true.
func Mask(text, mask string, hidden []bool) string {
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(mask)
		}
	}
	return out.String()
}
