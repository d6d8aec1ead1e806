// Package openstack tests the full tool on the real provider-openstack, in the lab
// with its mock cloud. Its tests have the build tag "upstream"; "make test-openstack"
// runs them.
package openstack
