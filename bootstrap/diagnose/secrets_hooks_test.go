package diagnose

// Filter hides secrets in text as the archive does, given the values of some Secrets.
func Filter(text string, known ...string) string {
	s := newSecrets("")
	for _, value := range known {
		s.add(value)
	}
	s.recognise(text)
	return s.hide(text)
}

// Clean prepares a status as ReadStatus does.
func Clean(s *Status) { s.clean(newSecrets("")) }
