// Package vm tests the library on virtual machines: through boots, reboots and
// power cuts, with systemd, cloud-init and PAM. Its specs have the build tag vm;
// run them with "make test-vm".
package vm
