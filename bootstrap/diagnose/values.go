package diagnose

import (
	"regexp"
	"strings"
)

// anyQuote matches a quote, also in a line that has escaped it.
const anyQuote = `(?:\\*["'])`

// What can stand between a name and its value.
var (
	assignment = regexp.MustCompile(`^` + anyQuote + `?\]?[ \t]*(:=|=>|==?|:)[ \t]*`)
	urlEncoded = regexp.MustCompile(`^(?:%22)?%3[AaDd]`)
	valueField = regexp.MustCompile(`^` + anyQuote + `?(?:[,\s]+|\n.* )` + anyQuote + `?\w*[vV]alue` + anyQuote + `?[ \t]*[:=][ \t]*`)
	nextArg    = regexp.MustCompile(`^(?:` + anyQuote + `(?:,\s*| +)|[ \t]*\\\n\s*|\n *- +|[ \t]+|=)`)
	tableCell  = regexp.MustCompile(`^ *\| +`)
	// whose is the middle of "password for admin: " and of "Unseal Key 1: ".
	whose    = regexp.MustCompile(`^(?: \d+|(?: is \w+)? for [^:\n]{1,60}): +`)
	tagEnd   = regexp.MustCompile(`^(?: [^<>\n]*)?>`)
	nextWord = regexp.MustCompile(`^(?:[ \t]+(?:is:? +)?|/)(` + anyQuote + `?)([^\s"'\\]+)`)
)

// What starts or ends a value.
var (
	openingQuote = regexp.MustCompile(`^` + anyQuote)
	openingJSON  = regexp.MustCompile(`^[\[{] *(?:["\[{]|$)`)
	openingBlock = regexp.MustCompile(`^(?:[|>][-+\d]*)?[ \t]*$`)
	nextSetting  = regexp.MustCompile(`[ \t]+(?:--?[a-zA-Z]|[\w.-]+=[^=\s])`)
	nextInQuery  = regexp.MustCompile(`[\s&"]`)
	restOfWord   = regexp.MustCompile(`^[^\s"'\\]*`)
	nextInJSON   = regexp.MustCompile(`, *"|,$`)
)

// What is no secret, although it stands where one could.
var (
	// harmlessValue is a switch, a path, a fingerprint or the key of a label.
	harmlessValue = regexp.MustCompile(`^` + anyQuote + `?(?:(?:true|false|null|<nil>|\[\]|\{\})` + anyQuote + `?(?:,? *$|, *"|\}| [\w-]+=)|` +
		`/(?:etc|home|opt|root|run|srv|tmp|usr|var)\b|SHA256:|[a-z0-9.-]+\.(?:io|cloud)/)`)
	// errorCause is what follows the colon in "failed to read the token: permission denied".
	errorCause = regexp.MustCompile(`(?i)^(?:(?:permission|access) denied|no such|not found|cannot|could not|unable to|failed to|timed out|the (?:server|request|security token)|` +
		`context (?:canceled|deadline)|connection (?:refused|reset)|dial tcp|rpc error|i/o timeout|(?:unauthorized|forbidden|EOF)(?:$|:)|` +
		`(?:invalid|unexpected|unknown|missing|error|kubectl|ssh-keygen) |(?:x509|tls|ssh|oauth2): |(?:open|read|stat|write) /|(?:get|post|put|secrets?) \\*")`)
	// Together, these three match "failed listing secrets: etcdserver: leader changed".
	failureBefore = regexp.MustCompile(`(?i)\b(?:failed|error|cannot|unable|could not)\b[^:=]* $`)
	ordinaryNoun  = regexp.MustCompile(`^(?:[sS]ecret|key|token|credential)s?$`)
	sentence      = regexp.MustCompile(`^[A-Za-z][a-z]{0,11}:? \S+ \S`)
	// sentenceGoesOn is what follows "password" or a flag in a message.
	sentenceGoesOn = regexp.MustCompile(`(?i)^(?:and|or|for|from|to|in|of|is|was|has|not|must|with|` +
		`authentication|required|incorrect|invalid|expired|changed|failed)(?:[\s.,:;]|$)`)
)

// namePlace is a name that announces a secret, in its text.
type namePlace struct {
	text       string
	before     string // the line up to the name
	name       string
	end        int // of the name in text
	credential bool
}

func (p namePlace) inQuery() bool {
	return strings.HasSuffix(p.before, "?") || strings.HasSuffix(p.before, "&")
}

// ahead returns enough of what follows the name to tell the syntax. A line can be
// very long, and have thousands of names in it.
func (p namePlace) ahead() string { return p.text[p.end:min(len(p.text), p.end+256)] }

// value finds the name's value, in whichever syntax it is written.
func (p namePlace) value() []finding {
	rest := p.ahead()
	after := func(separator *regexp.Regexp) int { return p.end + len(separator.FindString(rest)) }
	switch separator := assignment.FindStringSubmatch(rest); {
	case urlEncoded.MatchString(rest):
		return p.valueAt(after(urlEncoded), nextInQuery)
	case separator != nil && separator[1] == ":":
		return p.afterColon(after(assignment))
	case separator != nil && p.inQuery():
		return assigned(p.valueAt(after(assignment), nextInQuery))
	case separator != nil:
		return assigned(p.valueAt(after(assignment), nextSetting))
	case valueField.MatchString(rest):
		return p.valueAt(after(valueField), nil)
	case tagEnd.MatchString(rest) && strings.HasSuffix(strings.TrimRight(p.before, "abcdefghijklmnopqrstuvwxyz:"), "<"):
		return p.element(after(tagEnd))
	case tableCell.MatchString(rest) && strings.HasSuffix(p.before, "| "):
		return p.valueAt(after(tableCell), nil)
	case strings.HasPrefix(p.name, "-"), p.credential && strings.HasPrefix(rest, "', '"): // the latter is Python's pair
		return p.afterFlag()
	case whose.MatchString(rest) && (p.name == "Key" || strings.HasPrefix(strings.ToLower(p.name), "pass")):
		return p.afterColon(after(whose))
	default:
		return p.inSentence()
	}
}

func assigned(found []finding) []finding {
	for i := range found {
		found[i].assigned = true
	}
	return found
}

func (p namePlace) finding(start, end int) []finding {
	return []finding{{start: start, end: end, value: p.text[start:end], credential: p.credential}}
}

// valueAt finds the value that starts at text[start]. One without quotes may hold
// any character, so it takes the rest of the line, or all up to a match of next.
func (p namePlace) valueAt(start int, next *regexp.Regexp) []finding {
	line := firstLine(p.text[start:])
	switch quote := openingQuote.FindString(line); {
	case harmlessValue.MatchString(line):
		return nil
	case openingJSON.MatchString(line):
		return p.stringsOfJSON(start)
	case quote != "":
		end := nextQuote(line, len(quote), quote)
		for end >= 0 && !followsString(line[end+len(quote):]) {
			end = nextQuote(line, end+len(quote), quote)
		}
		if end < 0 {
			end = len(line)
		}
		found := p.finding(start+len(quote), start+end)
		found[0].assigned = p.credential
		return found
	case next != nil:
		if match := next.FindStringIndex(line); match != nil {
			line = line[:match[0]]
		}
	}
	return p.finding(start, start+len(line))
}

func (p namePlace) afterColon(start int) []finding {
	switch line := firstLine(p.text[start:]); {
	case openingBlock.MatchString(line):
		return p.block(start, line)
	case p.isInError(line):
		return nil
	case p.text[p.end] == '"':
		return p.valueAt(start, nextInJSON)
	default:
		return p.valueAt(start, nil)
	}
}

// isInError reports whether the name and its colon are part of an error message, as
// in "failed to read the token: permission denied". What follows is then the cause,
// and no secret. A password can be several words, so after "password" only a cause
// that errorCause knows counts.
func (p namePlace) isInError(cause string) bool {
	const enough = 200
	before, cause := p.before[max(0, len(p.before)-enough):], cause[:min(len(cause), enough)]
	if strings.TrimSpace(before) == "" {
		return false
	}
	return errorCause.MatchString(cause) ||
		failureBefore.MatchString(before) && ordinaryNoun.MatchString(p.name) && sentence.MatchString(cause) && !looksGenerated(cause)
}

func (p namePlace) afterFlag() []finding {
	start := p.end + len(nextArg.FindString(p.text[p.end:]))
	value := strings.TrimLeft(p.text[start:], `\"'`)
	if start == p.end && wordEnd(p.text, start) == start || strings.HasPrefix(value, "--") || sentenceGoesOn.MatchString(value) {
		return nil // the flag has no value
	}
	return p.valueAt(start, nextSetting)
}

// inSentence finds a value that follows its name after only a space, or the slash of
// a path. That is usually just the next word of a sentence, so the value must also
// look like a secret.
func (p namePlace) inSentence() []finding {
	match := nextWord.FindStringSubmatch(p.ahead())
	if match == nil || harmlessValue.MatchString(match[2]) {
		return nil
	}
	quote, word, end := match[1], match[2], p.end+len(match[0])
	isCredential := p.credential && p.text[p.end] != '/'
	// These names are followed by the value in .netrc and in "aws configure set".
	takesAnyWord := strings.HasSuffix(strings.ToLower(p.name), "password") || strings.Contains(p.name, "_")
	switch {
	case isCredential && quote != "":
		return p.valueAt(end-len(word)-len(quote), nil)
	case looksGenerated(word), isCredential && (!plainWord.MatchString(word) || takesAnyWord && !sentenceGoesOn.MatchString(word)):
		p.credential = false // too unsure to hide the word in other places
		return p.finding(end-len(word), end+len(restOfWord.FindString(p.text[end:])))
	default:
		return nil
	}
}

// element finds the content of an XML element.
func (p namePlace) element(start int) []finding {
	const longest = 8 << 10
	content, _, closed := strings.Cut(p.text[start:min(len(p.text), start+longest)], p.name+">")
	if end := strings.LastIndex(content, "</"); closed && end >= 0 {
		return p.finding(start, start+end)
	}
	return p.valueAt(start, nil)
}

// block finds the lines that YAML has indented below the name. A log puts a prefix
// before each line, so it looks at the name's column and not at a line's start.
func (p namePlace) block(start int, indicator string) []finding {
	column := strings.LastIndexAny(p.before, " \t") + 1
	first := start + len(indicator)
	end, position := first, first
	for line := range strings.Lines(p.text[first:]) {
		position += len(line)
		if strings.TrimSpace(line) == "" {
			continue
		}
		below := line[min(column, len(line)):]
		indented := strings.HasPrefix(below, " ") || strings.HasPrefix(below, "\t") || strings.HasPrefix(below, "- ")
		promised := end == first && strings.TrimSpace(indicator) != "" // a line follows | or >, however its prefix has shifted
		if !promised && (!indented || column > 0 && line[column-1] > ' ') {
			break
		}
		end = position - len(line) + len(firstLine(line))
	}
	found := p.finding(start, end)
	found[0].value = p.text[first:end]
	return found
}

// stringsOfJSON finds the strings in an array or an object, and leaves its keys and its syntax.
func (p namePlace) stringsOfJSON(start int) (found []finding) {
	text := p.text
	if line := firstLine(text[start:]); len(strings.TrimSpace(line)) > 1 {
		text = text[:start+len(line)] // it was written as one line, which may have been cut
	}
	depth, key := 0, ""
	for i := start; i < len(text) && (depth > 0 || i == start); i++ {
		switch text[i] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '"':
			end := nextQuote(text, i+1, `"`)
			if end < 0 {
				end = i + len(firstLine(text[i:]))
			}
			if strings.HasPrefix(text[end:], `":`) {
				key = text[i+1 : end]
			} else if !harmlessEnding.MatchString(key) {
				found = append(found, p.finding(i+1, end)...)
			}
			i = end
		}
	}
	return found
}
