//go:build !windows

package flow

func understandsEscapes(int) bool { return true }
