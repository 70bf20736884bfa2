//go:build release

package release

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/version"
)

// platformsOfRelease returns those that have an archive.
func platformsOfRelease(t *testing.T) []string {
	t.Helper()
	prefix := filepath.Join(filepath.Dir(releaseFile(t, "SHA256SUMS")), "berth-"+version.Release+"-")
	archives, err := filepath.Glob(prefix + "*-*.tar.gz")
	must(t, err)
	var platforms []string
	for _, archive := range archives {
		platforms = append(platforms, strings.TrimSuffix(strings.TrimPrefix(archive, prefix), ".tar.gz"))
	}
	return platforms
}

// skopeo chooses each architecture's image, and qemu runs the programs of the one that is not this machine's.
func TestTheImagesProgramsRunOnEachArchitecture(t *testing.T) {
	emulators := map[string]string{"amd64": "qemu-x86_64-static", "arm64": "qemu-aarch64-static"}
	for _, platform := range platformsOfRelease(t) {
		architecture, isLinux := strings.CutPrefix(platform, "linux-")
		if !isLinux {
			continue
		}
		t.Run(architecture, func(t *testing.T) {
			root := unpackImage(t, architecture)
			inside := []string{root}
			if architecture != runtime.GOARCH {
				command(t, "cp", "/usr/bin/"+emulators[architecture], root+"/emulator")
				inside = append(inside, "/emulator")
			}
			run := func(args ...string) string { return command(t, "chroot", append(inside, args...)...) }

			expectText(t, run("/usr/bin/berth", "--version"), "berth "+version.Release, "linux/"+architecture)
			expectText(t, run("/usr/bin/berth-agent", "--version"), "linux/"+architecture)
			expectText(t, run("/usr/bin/git", "--version"), "git version 2.")
			transport := exec.Command("chroot", append(inside, "/usr/lib/git-core/git-remote-https", "origin", "https://127.0.0.1")...)
			transport.Stdin = strings.NewReader("capabilities\n\n") // it loads curl and GnuTLS, and calls nobody
			expectText(t, output(t, transport), "fetch")
			expectText(t, run("/usr/bin/git-lfs", "--help"), "git lfs")
			expectText(t, run("/bin/cat", "/etc/os-release", "/etc/ssl/certs/ca-certificates.crt"), "Debian", "BEGIN CERTIFICATE")

			known := "\n" + run("/usr/bin/busybox", "--list") + "\n"
			for link := range strings.FieldsSeq(command(t, "find", root+"/usr/bin", "-lname", "busybox", "-printf", "%f ")) {
				if !strings.Contains(known, "\n"+link+"\n") {
					t.Errorf("BusyBox has no %s", link)
				}
			}
		})
	}
}

func unpackImage(t *testing.T, architecture string) string {
	t.Helper()
	blobs, root := t.TempDir(), t.TempDir()
	command(t, "skopeo", "--override-arch", architecture, "copy", "oci-archive:"+releaseFile(t, "*-image.tar"), "dir:"+blobs)
	encoded, err := os.ReadFile(blobs + "/manifest.json")
	must(t, err)
	var manifest struct{ Layers []struct{ Digest string } }
	must(t, json.Unmarshal(encoded, &manifest))
	for _, layer := range manifest.Layers {
		command(t, "tar", "-C", root, "-xzf", filepath.Join(blobs, strings.TrimPrefix(layer.Digest, "sha256:")))
	}
	must(t, os.WriteFile(root+"/dev/null", nil, 0o666)) // git opens it
	return root
}
