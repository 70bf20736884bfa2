// Package terminal holds the cases of the web terminal, which run on each executor that has one.
package terminal

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/session/sessiontest"
	"github.com/berth-ci/berth/test/rig"
)

// Table turns the session server on, at a free port.
const Table = "[session_server]\nlisten_address = '127.0.0.1:0'\n"

// heldLine begins the line of the log which says that a job waits for its terminal.
const heldLine = "A terminal is connected"

// Job is a job whose script runs until the file "done" is in its folder.
type Job struct {
	rig.Job
	Session gitlab.Session
	t       *testing.T
}

// StartJob returns a job that is running, and that has a terminal.
func StartJob(t *testing.T, r *rig.Rig) Job {
	t.Helper()
	job := r.With(t).Enqueue(gitlabsim.Spec{
		Variables: []gitlab.Variable{{Key: "WORD", Value: "from the job"}},
		Script:    []string{"echo running", "until [ -e done ]; do sleep 0.1; done"},
	})
	t.Cleanup(job.Abort)
	session := job.AwaitLine("running").Snapshot().Session
	if session == nil {
		t.Fatal("the job's request offered no session")
	}
	return Job{job, *session, t}
}

// Connect opens the job's terminal, and waits until its shell takes commands.
func (j Job) Connect() *sessiontest.Client {
	j.t.Helper()
	client := sessiontest.Connect(j.t, j.Session, sessiontest.Binary)
	client.Type("echo $((6*7))x\r")
	client.Await("42x")
	return client
}

// StartProcess starts a command in the terminal that would never end. It returns a function that waits until that process has gone.
func StartProcess(t *testing.T, client *sessiontest.Client) (awaitEnd func()) {
	t.Helper()
	seconds := 1e8 + rand.IntN(1e8)
	isRunning := func() bool {
		files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		return slices.ContainsFunc(files, func(file string) bool {
			argv, _ := os.ReadFile(file)
			return string(argv) == fmt.Sprintf("sleep\x00%d\x00", seconds)
		})
	}
	client.Type(fmt.Sprintf("sleep %d\r", seconds))
	rig.Eventually(t, "the terminal's process to start", isRunning)
	return func() {
		t.Helper()
		rig.Eventually(t, "the terminal's process to end", func() bool { return !isRunning() })
	}
}

// Run runs the cases. The rig's manager must have Table in its config.
func Run(t *testing.T, r *rig.Rig) {
	for name, run := range map[string]func(*testing.T, *rig.Rig){
		"it is a shell in the job, for whoever has the job's secret": opensOnlyWithItsSecret,
		"the end of the job closes it":                               endsWithItsJob,
		"it keeps the job running until it is closed":                KeepsItsJobRunning,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, r)
		})
	}
}

func opensOnlyWithItsSecret(t *testing.T, r *rig.Rig) {
	job, other := StartJob(t, r), StartJob(t, r)
	for _, secret := range []string{"wrong", other.Session.Authorization, job.Token()} {
		wrong := job.Session
		wrong.Authorization = secret
		sessiontest.ExpectRefusal(t, wrong, http.StatusUnauthorized)
	}

	first := job.Connect()
	first.Type(`test -t 0 && echo "$CI_JOB_ID, $WORD, $(cat README.md), $TERM"` + "\r")
	first.Await(fmt.Sprintf("%d, from the job, hello, xterm", job.ID()))
	sessiontest.ExpectRefusal(t, job.Session, http.StatusLocked)

	awaitInterrupt := StartProcess(t, first)
	first.Type("\x03")
	awaitInterrupt()
	awaitHangup := StartProcess(t, first)
	first.Drop()
	awaitHangup()

	second := job.Connect()
	second.Type("touch done; exit\r")
	second.AwaitClose()
	job.Expect(rig.Want{Lacks: []string{job.Session.Authorization}})
}

func endsWithItsJob(t *testing.T, r *rig.Rig) {
	job := StartJob(t, r)
	client := job.Connect()
	awaitEnd := StartProcess(t, client)
	job.Cancel()
	job.Expect(rig.Want{State: gitlab.Canceled, Lacks: []string{heldLine}})
	client.AwaitClose()
	awaitEnd()
	job.awaitUnreachable()
}

// KeepsItsJobRunning is the case of Run that covers most with one job.
func KeepsItsJobRunning(t *testing.T, r *rig.Rig) {
	job := StartJob(t, r)
	client := job.Connect()
	client.Type("touch done\r")
	job.AwaitHeld()
	client.Type("echo $WORD\r")
	client.Await("from the job")
	if state := job.Snapshot().State; state != gitlab.Running {
		t.Errorf("the job is %s", state)
	}
	StartProcess(t, client) // a shell that is busy must not keep the job either
	client.Drop()
	job.Expect(rig.Want{Lines: []string{"The terminal has disconnected"}})
	job.awaitUnreachable()
}

// AwaitHeld waits until the job's stages are over, and only its terminal keeps it running.
func (j Job) AwaitHeld() {
	j.t.Helper()
	rig.Eventually(j.t, "the job to wait for its terminal", func() bool { return strings.Contains(j.Snapshot().Text(), heldLine) })
}

// awaitUnreachable waits until the manager has seen the end of the job.
func (j Job) awaitUnreachable() {
	j.t.Helper()
	rig.Eventually(j.t, "the session to go", func() bool {
		client, status := sessiontest.Dial(j.t, j.Session, sessiontest.Binary)
		if client != nil {
			client.Drop()
		}
		return status == http.StatusNotFound
	})
}
