//go:build e2e && linux

package gvisor

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-ci/berth/test/rig"
)

// The annotations by which containerd tells runsc to put several containers in one sandbox.
const (
	typeAnnotation    = "io.kubernetes.cri.container-type"
	sandboxAnnotation = "io.kubernetes.cri.sandbox-id"
)

// sandbox is one gVisor kernel.
type sandbox struct {
	t          *testing.T
	id, dir    string
	containers []*container
}

// container is a `runsc run` in the foreground, which deletes the container when it ends.
type container struct {
	name   string
	cmd    *exec.Cmd
	output string
	exited chan struct{}
}

func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	dir, err := os.MkdirTemp(imageDir, "sandbox")
	must(t, err)
	// The id also names an abstract socket, which is visible to the whole machine.
	s := &sandbox{t: t, id: filepath.Base(dir), dir: dir}

	// The sandbox lasts as long as its first container, which lasts as long as this pipe:
	// even a test that is killed leaves nothing running.
	input, lifeline, err := os.Pipe()
	must(t, err)
	defer input.Close()
	t.Cleanup(func() {
		_ = lifeline.Close()
		s.awaitEnd()
	})
	spec := newSpec("sh", "-c", "echo ready; exec cat")
	spec.Annotations = map[string]string{typeAnnotation: "sandbox"}
	pause := s.launch(s.id, busyboxImage, spec, input)
	rig.Eventually(t, "the sandbox to start", func() bool {
		select {
		case <-pause.exited:
			t.Fatal("the sandbox ended at once")
		default:
		}
		return bytes.Contains(pause.printed(), []byte("ready\n"))
	})
	return s
}

// start adds a container, with a copy of the image as its root.
func (s *sandbox) start(name, image string, spec *spec) *container {
	s.t.Helper()
	spec.Annotations = map[string]string{typeAnnotation: "container", sandboxAnnotation: s.id}
	return s.launch(name, image, spec, nil)
}

func (s *sandbox) launch(name, image string, spec *spec, input *os.File) *container {
	s.t.Helper()
	bundle := filepath.Join(s.dir, "bundles", name)
	must(s.t, unpack(filepath.Join(imageDir, image, "layer.tar"), filepath.Join(bundle, spec.Root.Path)))
	encoded, err := json.Marshal(spec)
	must(s.t, err)
	must(s.t, os.WriteFile(filepath.Join(bundle, "config.json"), encoded, 0o600))

	c := &container{name: name, cmd: s.runsc("run", "--bundle", bundle, name), output: filepath.Join(bundle, "output"), exited: make(chan struct{})}
	output, err := os.OpenFile(c.output, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(s.t, err)
	defer output.Close()
	c.cmd.Stdout, c.cmd.Stderr = output, output
	if input != nil {
		c.cmd.Stdin = input
	}
	must(s.t, c.cmd.Start())
	s.containers = append(s.containers, c)
	go func() {
		defer close(c.exited)
		_ = c.cmd.Wait()
	}()
	return c
}

// runsc makes no cgroup, and mounts only in namespaces of its own. The host's network lets jobs reach GitLab on loopback.
func (s *sandbox) runsc(args ...string) *exec.Cmd {
	return exec.Command("runsc", append([]string{"--root", filepath.Join(s.dir, "state"), "--ignore-cgroups", "--network", "host"}, args...)...)
}

// kernelOf returns the host's id for the gVisor process that runs a container.
func (s *sandbox) kernelOf(c *container) int {
	s.t.Helper()
	encoded, err := s.runsc("state", c.name).Output()
	must(s.t, err)
	var state struct {
		PID int `json:"pid"`
	}
	must(s.t, json.Unmarshal(encoded, &state))
	return state.PID
}

func (s *sandbox) awaitEnd() {
	for _, c := range s.containers {
		if !c.await() {
			s.t.Errorf("container %s outlived its sandbox", c.name)
			_ = c.cmd.Process.Kill()
			_ = s.runsc("delete", "--force", c.name).Run()
		}
		if s.t.Failed() {
			s.t.Logf("container %s printed:\n%s", c.name, c.printed())
		}
	}
}

// await reports whether the container ended in time.
func (c *container) await() bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(rig.Patience):
		return false
	}
}

func (c *container) printed() []byte {
	output, _ := os.ReadFile(c.output)
	return output
}
