//go:build e2e

package e2e

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/client"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/docker"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/jobexec"
	"github.com/berth-ci/berth/internal/session/sessiontest"
	"github.com/berth-ci/berth/test/rig"
	"github.com/berth-ci/berth/test/terminal"
)

// grantExec gives the managers those verbs of pods/exec, which must include create.
func (c *cluster) grantExec(verbs string) {
	c.T.Helper()
	c.kubectl("create", "role", "exec", "--verb="+verbs, "--resource=pods/exec")
	c.kubectl("create", "rolebinding", "exec", "--role=exec", "--serviceaccount="+c.namespace+":berth")
	c.awaitRight("berth", "create", "pods", "--subresource=exec")
}

// checkExecIn runs checkExec in a job's pod, with the managers' rights.
func (c *cluster) checkExecIn(job rig.Job) {
	c.T.Helper()
	address := kubeapi.AddressOf(&config.Kubernetes{Kubeconfig: filepath.Join(c.Dir, "kubeconfig"), Namespace: c.namespace})
	api, err := kubeapi.NewDialer(slog.Default(), prometheus.NewRegistry()).Dial(address)
	if err != nil {
		c.T.Fatal(err)
	}
	pod := c.podOf(job).Name
	checkExec(c.T, func(ctx context.Context, command jobexec.Command) (int, error) {
		return api.Exec(ctx, pod, jobpod.BuildName, command)
	})
}

func TestAWebTerminalKeepsItsJobRunningOnKubernetes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.grantExec("get,create")
	c.Start(rig.Config{Tail: terminal.Table})
	terminal.KeepsItsJobRunning(t, c.Rig)
}

func TestAWebTerminalKeepsItsJobRunningOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{Tail: terminal.Table})
	terminal.KeepsItsJobRunning(t, e.Rig)
}

func TestWebTerminalOnKubernetes(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	c.grantExec("get,create")
	c.Start(rig.Config{Concurrent: 5, Tail: terminal.Table})
	terminal.Run(t, c.Rig)
	t.Run("a command in a job that is not root's", func(t *testing.T) {
		t.Parallel()
		c.with(t).checkExecIn(startNonRootJob(t, c.Rig))
	})
}

func TestWebTerminalIsNotOfferedWithoutItsRights(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	c.grantExec("create")
	manager := c.Start(rig.Config{Tail: terminal.Table})
	job := c.Script("echo running", "sleep 600").AwaitLine("running")
	if got := job.Snapshot(); got.Session != nil || got.SessionFeature || got.TerminalFeature {
		t.Error("a terminal was offered")
	}
	expectText(t, manager.Log(), "may not get pods/exec, so jobs have no web terminal")
	c.checkExecIn(job) // by SPDY, since the WebSocket is refused
}

func TestWebTerminalOnDocker(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{Concurrent: 5, Tail: terminal.Table})
	terminal.Run(t, e.Rig)
	t.Run("a command in a job that is not root's", func(t *testing.T) {
		t.Parallel()
		e := engine{e.With(t), e.label}
		container := e.container(startNonRootJob(t, e.Rig), "build")
		daemon, err := client.New(client.FromEnv)
		if err != nil {
			t.Fatal(err)
		}
		defer daemon.Close()
		checkExec(t, func(ctx context.Context, command jobexec.Command) (int, error) {
			return docker.Exec(ctx, daemon, container, command)
		})
	})
}

// startNonRootJob starts a job in an image that has no bash. It opens the job's terminal as soon as GitLab would offer it.
func startNonRootJob(t *testing.T, r *rig.Rig) rig.Job {
	t.Helper()
	job := r.With(t).Enqueue(gitlabsim.Spec{Image: "testbed.local/nonroot:1", Script: []string{"sleep 600"}})
	t.Cleanup(job.Abort)
	rig.Eventually(t, "the job's first lines", func() bool { return len(job.Snapshot().Trace) > 0 })
	shell := sessiontest.Connect(t, *job.Snapshot().Session, sessiontest.Binary)
	shell.Type("echo user $(id -u)\r")
	shell.Await("user 1000")
	return job
}

// checkExec checks a command's streams, TTY and exit code.
func checkExec(t *testing.T, exec func(context.Context, jobexec.Command) (int, error)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	code, err := exec(ctx, jobexec.Command{
		Argv:   []string{"sh", "-c", `cat; echo "$0" >&2; exit 3`, "a b&c"},
		Stdin:  strings.NewReader("input"),
		Stdout: &stdout,
		Stderr: &stderr,
	})
	if code != 3 || err != nil || stdout.String() != "input" || stderr.String() != "a b&c\n" {
		t.Errorf("with no TTY: got code %d, error %v, output %q and %q", code, err, &stdout, &stderr)
	}

	sizes := make(chan jobexec.Size, 1)
	sizes <- jobexec.Size{Columns: 132, Rows: 43}
	input, keyboard := io.Pipe()
	defer keyboard.Close()
	go func() { _, _ = io.WriteString(keyboard, "4\r") }()
	stdout.Reset()
	code, err = exec(ctx, jobexec.Command{
		Argv:   []string{"sh", "-c", `until [ "$(stty size)" = "43 132" ]; do sleep 0.1; done; read code; exit $code`},
		Stdin:  input,
		Stdout: &stdout,
		TTY:    true,
		Resize: sizes,
	})
	if code != 4 || err != nil {
		t.Errorf("with a TTY: got code %d, error %v and output %q", code, err, &stdout)
	}
}
