package hostkey

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/text/encoding/unicode"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/sshtarget/internal/address"
)

// KnownHosts is sshtarget.KnownHosts, which states the contract.
type KnownHosts struct {
	Files  []string
	Strict bool
}

// Algorithms implements [Checker].
func (k KnownHosts) Algorithms(_ context.Context, target string) ([]string, error) {
	known, err := k.lookUp(target)
	if err == nil && len(known.keys)+len(known.authorities) == 0 && hasOwnPort(target) {
		known, err = k.lookUp(address.HostOf(target))
	}
	if len(known.authorities) > 0 {
		return append(certificateTypes(), keyTypes(known.keys)...), err
	}
	return keyTypes(known.keys), err
}

func hasOwnPort(target string) bool {
	return address.KnownHostsName(target) != address.KnownHostsName(address.HostOf(target))
}

// Check implements [Checker].
func (k KnownHosts) Check(_ context.Context, target, _ string, key ssh.PublicKey) error {
	_, err := k.verify(target, key)
	return err
}

// Remember implements [Checker].
func (k KnownHosts) Remember(_ context.Context, target string, key ssh.PublicKey) error {
	if isNew, err := k.verify(target, key); !isNew {
		return err
	}
	name := address.KnownHostsName(target)
	if !literalName.MatchString(name) {
		name = knownhosts.HashHostname(name) // so it cannot be read as a pattern, a marker or two fields
	}
	line := name + " " + strings.TrimSpace(string(ssh.MarshalAuthorizedKey(Plain(key))))
	if err := appendLine(k.Files[0], line); err != nil {
		return flow.Permanent(fmt.Errorf("remember the host key: %w", err))
	}
	return nil
}

var literalName = regexp.MustCompile(`^[a-z0-9_:\[][a-z0-9_:\[\]./%-]*$`)

// verify returns an error if key is not acceptable for target. isNew says that
// it is acceptable only because the files do not know target yet.
func (k KnownHosts) verify(target string, key ssh.PublicKey) (isNew bool, err error) {
	known, err := k.lookUp(target)
	if err != nil {
		return false, err
	}
	cert, isCert := key.(*ssh.Certificate)
	if containsKey(known.revoked, Plain(key)) || isCert && containsKey(known.revoked, cert.SignatureKey) {
		return false, fmt.Errorf("%w: the server shows %s, which is marked @revoked in %s",
			ErrMismatch, Fingerprints(key), strings.Join(k.Files, " or "))
	}
	certErr := checkCertificate(known.authorities, key, address.HostOf(target))
	switch {
	case certErr == nil, containsKey(known.keys, Plain(key)):
		return false, nil
	case len(known.keys) > 0:
		return false, fmt.Errorf("%w: the server shows %s, but %s:%d has %s; if the machine was replaced, or cloud-init replaced its keys after a login early in its first boot, forget the old key: ssh-keygen -R %q -f %q",
			ErrMismatch, Fingerprints(key), known.file, known.line, Fingerprints(known.keys...), address.KnownHostsName(target), known.file)
	case isCert && containsKey(known.authorities, cert.SignatureKey):
		return false, fmt.Errorf("%w: %w", ErrMismatch, certErr)
	case hasOwnPort(target) && k.trusts(address.HostOf(target), key):
		return false, nil
	case known.unreadable != nil: // it may hold another key for target
		return false, flow.Permanent(fmt.Errorf("known hosts: %w", known.unreadable))
	case k.Strict:
		return false, fmt.Errorf("%w: the server shows %s, and checking is strict; verify that key and add it for %s to %s",
			ErrMismatch, Fingerprints(key), address.KnownHostsName(target), k.Files[0])
	}
	return true, nil
}

// trusts reports whether the files already accept key for name.
func (k KnownHosts) trusts(name string, key ssh.PublicKey) bool {
	isNew, err := k.verify(name, key)
	return err == nil && !isNew
}

// knownHost is what the files say about one name.
type knownHost struct {
	keys, authorities, revoked []ssh.PublicKey

	file string // with line, where the first of keys stands
	line int

	unreadable error // of a file that was passed over
}

func (k KnownHosts) lookUp(target string) (knownHost, error) {
	var known knownHost
	if len(k.Files) == 0 || slices.Contains(k.Files, "") {
		return known, flow.Permanent(errors.New("the path of the known_hosts file is empty"))
	}
	for _, path := range k.Files {
		text, err := localfile.ReadText(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EISDIR) && !errors.Is(err, syscall.ENOTDIR) {
			known.unreadable = err
		}
		known.add(path, string(text), address.KnownHostsName(target))
	}
	return known, nil
}

// add collects the lines of text that apply to name. We do not use the parser
// of x/crypto, which rejects the whole file for one broken line and cannot list
// a host's keys.
func (h *knownHost) add(path, text, name string) {
	// Drop NUL bytes. A crash can leave runs of them, and a UTF-16 file without a
	// byte order mark has single ones.
	text = strings.NewReplacer("\x00\x00", " ", "\x00", "").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		marker := ""
		if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
			marker, fields = strings.ToLower(fields[0]), fields[1:]
		}
		if len(fields) < 3 || strings.HasPrefix(fields[0], "#") || !matchHosts(fields[0], name) {
			continue
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(fields[1] + " " + fields[2]))
		if err != nil {
			continue
		}
		switch marker {
		case "@revoked":
			h.revoked = append(h.revoked, Plain(key))
		case "@cert-authority":
			h.authorities = append(h.authorities, key)
		case "":
			if len(h.keys) == 0 {
				h.file, h.line = path, i+1
			}
			h.keys = append(h.keys, key)
		}
	}
}

// matchHosts reports whether the first field of a line covers name.
func matchHosts(field, name string) bool {
	hashed, isHashed := strings.CutPrefix(field, "|1|")
	if !isHashed {
		return address.MatchPatterns(strings.Split(strings.ToLower(field), ","), name)
	}
	encodedSalt, hash, _ := strings.Cut(hashed, "|")
	salt, err := base64.StdEncoding.DecodeString(encodedSalt)
	if err != nil {
		return false
	}
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(name))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == hash
}

// appendLine adds line in one write, so that concurrent logins lose nothing.
func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	existing, err := localfile.ReadRaw(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	addition, err := nextLine(existing, line)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(addition)
	return errors.Join(err, f.Close())
}

// nextLine returns the bytes to append to a file with the content existing, in
// that file's encoding. Windows PowerShell saves files as UTF-16, where a line
// in UTF-8 would be unreadable.
func nextLine(existing []byte, line string) ([]byte, error) {
	text := localfile.DecodeText(existing)
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		line = "\n" + line
	}
	order, isUTF16 := map[string]unicode.Endianness{"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian}[string(existing[:min(2, len(existing))])]
	switch {
	case !isUTF16:
		return []byte(line + "\n"), nil
	case len(existing)%2 != 0:
		return nil, errors.New("it ends in the middle of a UTF-16 character; save it as UTF-8")
	}
	return unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(line + "\n"))
}
