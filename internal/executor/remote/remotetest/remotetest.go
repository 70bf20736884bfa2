// Package remotetest has a test's own program play the agents on a host. The host agent is the real one, and the jobs' agents are fake.
package remotetest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
)

// AgentsVariable names the folder through which a test controls its fake job agents.
const AgentsVariable = "FAKE_JOB_AGENTS"

// Main is a TestMain that lets this program be the real host agent on a machine, and a fake agent for each of its jobs.
// Those end with syscall.Exit, since os.Exit takes a second under the race detector.
func Main(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "keeper":
		err = hostagent.Serve(context.Background(), args[1], os.Stdin, os.Stdout)
	case slices.Equal(args, []string{"agent", "host"}):
		err = Agents(os.Getenv(AgentsVariable)).run()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// Agents is a folder with two files for each job. Its agent locks "starts" and adds a byte to it, and then waits for "outcome".
type Agents string

// Finder returns a remote.AgentFinder whose agent is a script that runs this program.
func (a Agents) Finder(t *testing.T) func(context.Context, string, string) (string, error) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	program := filepath.Join(t.TempDir(), "berth-agent")
	text := fmt.Sprintf("#!/bin/sh\n%s=%s exec %s \"$@\"\n", AgentsVariable, script.Quote(string(a)), script.Quote(self))
	must(t, os.WriteFile(program, []byte(text), 0o600))
	return func(context.Context, string, string) (string, error) { return program, nil }
}

func (a Agents) file(id int64, name string) string {
	return filepath.Join(string(a), fmt.Sprintf("%d.%s", id, name))
}

// run is the agent's process. It also ends when its test has removed the folder.
func (a Agents) run() error {
	plan, err := job.DecodePlan(os.Stdin)
	if err != nil {
		return err
	}
	id := plan.Record.ID
	starts, err := syscall.Open(a.file(id, "starts"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := syscall.Flock(starts, syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := syscall.Write(starts, []byte{'x'}); err != nil {
		return err
	}
	for a.Starts(id) > 0 {
		outcome, err := os.ReadFile(a.file(id, "outcome"))
		if err == nil {
			_, err = syscall.Write(3, outcome)
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fs.ErrNotExist
}

// Starts counts how often the job's agent has started.
func (a Agents) Starts(id int64) int {
	marks, _ := os.ReadFile(a.file(id, "starts"))
	return len(marks)
}

// IsRunning reports whether the job's agent runs now.
func (a Agents) IsRunning(id int64) bool {
	starts, err := os.Open(a.file(id, "starts"))
	if err != nil {
		return false
	}
	defer starts.Close()
	return errors.Is(syscall.Flock(int(starts.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// End makes the job's agent write those bytes as its outcome, and exit.
func (a Agents) End(t *testing.T, id int64, outcome []byte) {
	t.Helper()
	must(t, os.WriteFile(a.file(id, "part"), outcome, 0o600))
	must(t, os.Rename(a.file(id, "part"), a.file(id, "outcome")))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
