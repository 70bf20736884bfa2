//go:build e2e && linux

// Package gvisor runs job pods in real gVisor sandboxes. It needs root and runsc, but no cluster:
// the tests do the work of the manager, the kubelet and the containerd shim. See docs/gvisor.md.
package gvisor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/rig"
)

const (
	agentImage   = "agent"
	busyboxImage = "busybox"
)

// imageDir holds a folder for each image, with its files in layer.tar.
var imageDir string

func TestMain(m *testing.M) {
	if err := withImages(m); err != nil {
		fmt.Fprintln(os.Stderr, "gvisor:", err)
		os.Exit(1)
	}
}

func withImages(m *testing.M) (err error) {
	if _, err := exec.LookPath("runsc"); err != nil || os.Geteuid() != 0 {
		return fmt.Errorf("these tests need root and runsc, which %q installs", "test/testbed/testbed install")
	}
	if imageDir, err = os.MkdirTemp("", "berth-gvisor"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(imageDir) }()

	agent := filepath.Join(filepath.Dir(rig.Program), "berth-agent")
	if rig.Program == "" {
		agent = filepath.Join(imageDir, "berth-agent")
		if err := run("env", "CGO_ENABLED=0", "go", "build", "-o", agent, "../../cmd/berth-agent"); err != nil {
			return err
		}
	}
	if err := makeImage(agentImage, "--busybox", "--bin", "git", "--copy", agent+":"+job.AgentProgram); err != nil {
		return err
	}
	if err := makeImage(busyboxImage, "--busybox"); err != nil {
		return err
	}
	m.Run()
	return nil
}

func makeImage(name string, options ...string) error {
	archive := filepath.Join(imageDir, name+".tar")
	if err := run("go", append([]string{"run", "../testbed/mkimage", archive, name + ":1"}, options...)...); err != nil {
		return err
	}
	return unpack(archive, filepath.Join(imageDir, name))
}

func unpack(archive, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return run("tar", "-xf", archive, "-C", dir)
}

func run(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
