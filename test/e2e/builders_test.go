//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// addStandIn gives Docker and the node an image of that name, which test/builders/<dockerfile> makes on top of mkimage's options.
// The image trusts the test bed's authority, as a real one trusts a public registry's.
func addStandIn(t *testing.T, name, dockerfile string, options ...string) {
	t.Helper()
	const builders = "../builders"
	base := buildImage(t, append(options, "--busybox", "--copy", testbedDir+"/ca.crt:etc/ssl/certs/ca-certificates.crt")...)
	command(t, "docker", "build", "--quiet", "--network=none", "--build-arg", "BASE="+base, "--tag", name, "--file", builders+"/"+dockerfile, builders)
	archive := filepath.Join(t.TempDir(), "image.tar")
	command(t, "docker", "save", "--output", archive, name)
	command(t, "ctr", "--address", testbedDir+"/containerd.sock", "--namespace", "k8s.io", "images", "import", archive)
}

// addDockerImages adds the stand-ins for docker:cli and docker:dind, under the names that the job uses.
func addDockerImages(t *testing.T, job recipeJob) {
	t.Helper()
	addStandIn(t, job.Image.Name, "cli.Dockerfile", "--bin", "docker")
	options := []string{
		"--bin", "containerd", "--bin", "containerd-shim-runc-v2", "--bin", "openssl",
		"--copy", "/usr/sbin/dockerd:bin/dockerd", "--copy", "/usr/sbin/runc:bin/runc", "--copy", "/usr/sbin/iptables:bin/iptables",
	}
	// iptables loads these as it needs them.
	for _, name := range []string{"standard", "tcp", "addrtype", "conntrack", "MASQUERADE", "DNAT"} {
		extensions, _ := filepath.Glob("/usr/lib/*/xtables/lib[ix]*t_" + name + ".so")
		for _, extension := range extensions {
			options = append(options, "--copy", extension+":"+extension)
		}
	}
	addStandIn(t, job.Services[0].Name, "dind.Dockerfile", options...)
}

// addBuildKitImage adds the stand-in for moby/buildkit:rootless, under the name that the job uses.
func addBuildKitImage(t *testing.T, job recipeJob) {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	var options []string
	for _, program := range []string{"buildkitd", "buildctl", "buildctl-daemonless.sh"} {
		path := filepath.Join(cache, "berth", "buildkit", program)
		if _, err := os.Stat(path); err != nil {
			t.Fatalf("%v; run test/builders/install", err)
		}
		options = append(options, "--copy", path+":bin/"+program)
	}
	addStandIn(t, job.Image.Name, "buildkit.Dockerfile", slices.Concat(options, []string{
		"--bin", "rootlesskit", "--bin", "newuidmap", "--bin", "newgidmap",
		"--copy", "/usr/sbin/runc:bin/runc", "--copy", "/sbin/setcap:bin/setcap",
	})...)
}
