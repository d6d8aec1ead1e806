//go:build !linux

package sandbox

import (
	"errors"
	"syscall"
)

var errNotLinux = errors.New("the sandbox needs Linux; here, run: go test -short ./...") //nolint:revive,staticcheck // It ends in a command.

func enter() (code int, inside bool, err error)    { return 0, false, errNotLinux }
func ownGroup() *syscall.SysProcAttr               { return nil }
func killGroup(int) error                          { return errNotLinux }
func (*Network) create(string, bool) (bool, error) { return false, errNotLinux }
func (*Host) boot(HostOptions) error               { return errNotLinux }
func (*Host) plug(int, *Network, Address) error    { return errNotLinux }
func unplug(Address) error                         { return errNotLinux }
func (*Host) inside(func() error) error            { return errNotLinux }
func (*Host) inNetwork(func() error) error         { return errNotLinux }

// Close fails: networks need Linux.
func (*Network) Close() error { return errNotLinux }

// LimitEgress fails: hosts need Linux.
func (*Host) LimitEgress(...Egress) error { return errNotLinux }
