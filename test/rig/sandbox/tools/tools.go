// Package tools finds the programs that "make tools" installs.
package tools

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Set names a group of programs that are installed together.
type Set string

// The sets of hack/install-tools.sh.
const (
	Kubernetes Set = "kubernetes"
	SSH        Set = "ssh"
	Shells     Set = "shells"
	Sudo       Set = "sudo"
	Dropbear   Set = "dropbear"
	Userlands  Set = "userlands"
	Shellcheck Set = "shellcheck"
	Upstream   Set = "upstream"
	OpenStack  Set = "openstack"
)

// Dir returns $GARDENBOOT_TOOLS, or else .tools in the checkout that holds the
// working directory. The directory need not exist.
func Dir() (string, error) {
	if dir := os.Getenv("GARDENBOOT_TOOLS"); dir != "" {
		return filepath.Abs(dir)
	}
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	return filepath.Join(root, ".tools"), nil
}

// Checkout returns the root of the checkout that holds the working directory.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	// A go.mod is no mark of the root: there are nested modules.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "install-tools.sh")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a checkout of gardenboot; change to one")
}

// Find returns the path of a program of the set. For [Kubernetes], one in
// $KUBEBUILDER_ASSETS comes first.
func Find(set Set, program string) (string, error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); set == Kubernetes && assets != "" {
		path := filepath.Join(assets, program)
		if _, err := os.Stat(path); err == nil {
			return filepath.Abs(path)
		}
	}
	dir, err := Dir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, string(set), "bin", program)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf(`find %s (run "make tools", or set GARDENBOOT_TOOLS to where you installed them): %w`, program, err)
	}
	return path, nil
}
