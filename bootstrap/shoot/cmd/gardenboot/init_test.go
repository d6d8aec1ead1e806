package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/cloud"
)

func gardenboot(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), asTool+"=1")
	output, err := cmd.CombinedOutput()
	GinkgoWriter.Print(string(output))
	return string(output), err
}

func unfolded(output string) string { return strings.Join(strings.Fields(output), " ") }

// answerTo returns what a user might put in the place of a blank.
func answerTo(blank string) string {
	switch {
	case strings.HasSuffix(blank, "-cidr"):
		return map[string]string{"nodes-cidr": "10.250.0.0/19", "public-cidr": "10.250.32.0/20", "internal-cidr": "10.250.48.0/20"}[blank]
	case blank == "dns-domain":
		return "demo.example.com"
	case blank == "image-version":
		return "1877.4.0"
	case blank == "service-account-key":
		return `{"type": "service_account"}`
	default:
		return "my-" + blank
	}
}

// replaceIn edits each file of a directory.
func replaceIn(dir, old, text string) {
	GinkgoHelper()
	files, err := os.ReadDir(dir)
	Expect(err).NotTo(HaveOccurred())
	for _, file := range files {
		data, err := os.ReadFile(dir + "/" + file.Name())
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(dir+"/"+file.Name(), bytes.ReplaceAll(data, []byte(old), []byte(text)), 0o600)).To(Succeed())
	}
}

// newDirectory runs init, and returns the directory and the names of its blanks.
func newDirectory(ctx context.Context, flags ...string) (dir string, blanks []string) {
	GinkgoHelper()
	dir = GinkgoT().TempDir()
	output, err := gardenboot(ctx, append([]string{"init", "-o", "json", dir}, flags...)...)
	Expect(err).NotTo(HaveOccurred())
	var written struct{ Blanks []struct{ Name string } }
	Expect(json.Unmarshal([]byte(output), &written)).To(Succeed())
	for _, blank := range written.Blanks {
		blanks = append(blanks, blank.Name)
	}
	Expect(blanks).NotTo(BeEmpty())
	return dir, blanks
}

func fill(dir string, blanks []string) {
	GinkgoHelper()
	for _, blank := range blanks {
		replaceIn(dir, "FILL-IN-"+blank, answerTo(blank))
	}
}

var _ = Describe("On what init has written, plan", func() {
	for _, known := range cloud.Known() {
		It("names each blank, and passes once they are filled, for "+known.Type, func(ctx context.Context) {
			dir, blanks := newDirectory(ctx, "--provider", known.Type)
			output, err := gardenboot(ctx, "plan", "-d", dir)
			Expect(err).To(MatchError("exit status 1"))
			for _, blank := range blanks {
				Expect(output).To(MatchRegexp(`replace FILL-IN-%s in \w+\.yaml`, blank))
			}
			fill(dir, blanks)
			Expect(gardenboot(ctx, "plan", "-d", dir)).To(ContainSubstring("Install extension provider-" + known.Type))
		})
	}

	It("leads with what up would make, and with what it has not checked", func(ctx context.Context) {
		dir, blanks := newDirectory(ctx, "--provider", "openstack", "--set", "server-group-policy=soft-anti-affinity", "--set", "volume-size=50Gi",
			"--set", "network-id=a", "--set", "name-server=10.0.0.2", "--set", "ca-cert=b", "--set", "application-credential-id=c")
		fill(dir, blanks)
		output, err := gardenboot(ctx, "plan", "-d", dir)
		Expect(err).NotTo(HaveOccurred())
		Expect(output).To(HavePrefix("up would make shoot--garden--demo on openstack, in the region my-region.\n"))
		summary, _, _ := strings.Cut(unfolded(output), "STAGE STEP")
		for _, want := range []string{
			"control-plane 1 my-machine-type gardenlinux 1877.4.0 my-zone up",
			"worker 1 to 2 my-machine-type gardenlinux 1877.4.0 my-zone the new cluster",
			"Node network: 10.250.0.0/16", "DNS name: api.demo.example.com", "Backup of etcd: none",
			"/provider-openstack:" + cloud.Of("openstack").Version, "the extension's own admission does not run",
		} {
			Expect(summary).To(ContainSubstring(want))
		}
		Expect(gardenboot(ctx, "plan", "-d", dir, "--summary", "-o", "json")).To(ContainSubstring(`"dnsName": "api.demo.example.com"`))
	})

	It("lists our faults together with those that Gardener finds", func(ctx context.Context) {
		dir, blanks := newDirectory(ctx, "--provider", "openstack")
		fill(dir, blanks)
		replaceIn(dir, "kind: InfrastructureConfig", "kind: Banana")
		replaceIn(dir, "100.96.0.0/11", "10.250.0.0/16")
		replaceIn(dir, "controlPlane:\n", "controlPlane:\n"+
			"          backup: {provider: openstack, credentialsRef: {apiVersion: v1, kind: Secret, namespace: garden, name: backup}}\n")
		output, err := gardenboot(ctx, "plan", "-d", dir)
		Expect(err).To(MatchError("exit status 1"))
		Expect(unfolded(output)).To(And(ContainSubstring("kind must be InfrastructureConfig"), ContainSubstring("garden/backup, for the backup, is not among"),
			ContainSubstring("pod network intersects with shoot node network")))
	})
})
