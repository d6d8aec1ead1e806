package sshconfig_test

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/sshconfig"
)

func ExampleLoad() {
	file, cleanUp := writeExample(`
Host cp-*
	HostName %h.internal.example
	User gardener
	ProxyJump ops@gate.example:2222
`)
	defer cleanUp()

	// Without File, this reads ~/.ssh/config.
	target, config, err := sshconfig.Load(context.Background(), "cp-0", sshconfig.Options{File: file})
	if err != nil {
		fmt.Println(err)
		return
	}
	// Pass both to sshtarget.Dial or sshtarget.Wait.
	fmt.Println(config.User, target.Addrs, "through", config.Jumps[0].Target.Addrs)
	// Output: gardener [cp-0.internal.example:22] through [gate.example:2222]
}

// writeExample saves config with a new key for all hosts.
func writeExample(config string) (file string, cleanUp func()) {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	_, key, err := ed25519.GenerateKey(nil)
	check(err)
	block, err := ssh.MarshalPrivateKey(key, "")
	check(err)
	file, keyFile := filepath.Join(dir, "config"), filepath.Join(dir, "key")
	check(os.WriteFile(keyFile, pem.EncodeToMemory(block), 0o600))
	check(os.WriteFile(file, fmt.Appendf(nil, "IdentityAgent none\nIdentityFile %q\n%s", keyFile, config), 0o600))
	return file, func() { check(os.RemoveAll(dir)) }
}
