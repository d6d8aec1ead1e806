package remote

import (
	"embed"
	"errors"
	"strconv"
	"strings"
)

//go:embed sh/*.sh
var sources embed.FS

// Library names a file of shell functions.
type Library string

// The libraries. Each file documents its calls.
const (
	Commands Library = "commands"
	Control  Library = "control"
	Files    Library = "files"
	Jobs     Library = "jobs"
	SFTP     Library = "sftp"
)

// files returns the names of the shell files that make up the library, after base.sh.
func (l Library) files() []string {
	switch l {
	case Commands:
		return []string{"env", "commands"}
	case Control:
		return []string{"processes", "control"}
	case Jobs:
		return []string{"env", "processes", "jobs"}
	default:
		return []string{string(l)}
	}
}

// The command line is read by the login shell, which may be bash, fish or tcsh,
// and hands the script to sh. It holds no backslash, exclamation mark or line
// break, and its single quotes do not nest: on such text all these shells agree.
const (
	evaluate = `eval "$(printf "$1")"`

	// Each script must be a session leader, so that we can tell its processes from all
	// others. OpenSSH makes it one, but Dropbear and sudo do not, so we then call
	// setsid. ${2##*; } is the last statement of this text: the new shell runs only
	// that, and does not check its group again.
	evaluateInOwnSession = `read -r _ _ _ _ _group _ </proc/$$/stat; ` +
		`if [ "$_group" -ne $$ ] && command -v setsid >/dev/null; then exec setsid sh -c "${2##*; }" sh "$1" "$2"; fi; ` + evaluate
	becomeRoot = `while read -r _key _uid _; do [ "$_key" = Uid: ] && break; done </proc/$$/status; ` +
		`[ "$_uid" = 0 ] || exec sudo -n -- sh -c "$2" sh "$1" "$2"; `

	// The script stands between a prefix and the suffix, and so is $1.
	plainPrefix   = `exec sh -c 'eval "$2"' sh '`
	sudoPrefix    = `exec sh -c '` + becomeRoot + `eval "$2"' sh '`
	commandSuffix = `' '` + evaluateInOwnSession + `'`

	callsMarker = "\n#calls\n"
	callSuffix  = " || exit\n"

	// In a UTF-8 locale, bash's read mangles the byte after a cut-off character.
	readCalls = `while IFS= LC_ALL=C read -r _call; do eval "$_call" || exit; done`

	// maxCommand stays under the 32 KiB packet that every SSH server must take.
	maxCommand = 31 << 10
	// Dropbear hangs up on a command of more than 9000 bytes.
	maxShortCommand = 8 << 10
)

// Script is the program of one session.
type Script struct {
	Library Library
	Sudo    bool
	Calls   []Call
	// Short keeps the command within what Dropbear takes.
	Short bool
}

// Encode returns the command for the exec request, and the calls that did not
// go into it, which must come first on standard input. If the library itself is too
// long for the command, it is the first line of that input, which costs a round trip.
func (s Script) Encode() (command, input string, err error) {
	prefix, head := plainPrefix, source("base")
	if s.Sudo {
		prefix, head = sudoPrefix, source("sudo", "base")
	}
	prefix += escape("#" + string(s.Library) + head)
	suffix := escape(readCalls) + commandSuffix

	limit := maxCommand
	if s.Short {
		limit = maxShortCommand
	}

	var inline, rest strings.Builder
	functions := source(s.Library.files()...)
	if whole := prefix + escape(functions+callsMarker); len(whole)+len(suffix) <= limit {
		inline.WriteString(whole)
	} else {
		inline.WriteString(prefix + escape(callsMarker))
		rest.WriteString("eval " + callWord(functions) + "\n")
	}
	for _, call := range s.Calls {
		line, err := call.Line()
		if err != nil {
			return "", "", err
		}
		escaped := escape(strings.TrimSuffix(line, "\n") + callSuffix)
		if call.Secret || rest.Len() > 0 || inline.Len()+len(escaped)+len(suffix) > limit {
			rest.WriteString(line)
		} else {
			inline.WriteString(escaped)
		}
	}
	return inline.String() + suffix, rest.String(), nil
}

// source joins shell files, without their comments and indents. Each line of the
// result starts with a line break.
func source(names ...string) string {
	var b strings.Builder
	for _, name := range names {
		text, err := sources.ReadFile("sh/" + name + ".sh")
		if err != nil {
			panic(err) // the names are constants, and the files are embedded
		}
		for line := range strings.Lines(string(text)) {
			if code := strings.TrimSpace(line); code != "" && code[0] != '#' {
				b.WriteString("\n" + code)
			}
		}
	}
	return b.String()
}

// escape returns a format for which printf prints text.
func escape(text string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || strings.IndexByte(`'\!%`, c) >= 0 {
			b.Write([]byte{'\\', '0' + c>>6, '0' + c>>3&7, '0' + c&7})
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

// ErrForeignCommand is returned for a command that [Script.Encode] did not make.
var ErrForeignCommand = errors.New("the command is not a gardenboot script")

// ParseCommand returns the part of a script that is in its command.
func ParseCommand(command string) (Script, error) {
	script := Script{Sudo: strings.HasPrefix(command, sudoPrefix)}
	prefix := plainPrefix
	if script.Sudo {
		prefix = sudoPrefix
	}
	format, hasPrefix := strings.CutPrefix(command, prefix)
	format, hasSuffix := strings.CutSuffix(format, escape(readCalls)+commandSuffix)
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(format, `"`, `\"`) + `"`) // Go reads octal escapes as printf does
	library, calls, hasCalls := strings.Cut(text, callsMarker)
	if !hasPrefix || !hasSuffix || err != nil || !hasCalls {
		return Script{}, ErrForeignCommand
	}
	name, _, _ := strings.Cut(library, "\n")
	script.Library = Library(strings.TrimPrefix(name, "#"))
	for line := range strings.Lines(calls) {
		call, err := ParseCall(strings.TrimSuffix(line, callSuffix))
		if err != nil {
			return Script{}, err
		}
		script.Calls = append(script.Calls, call)
	}
	return script, nil
}
