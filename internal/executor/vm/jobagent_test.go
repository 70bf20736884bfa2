package vm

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

	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
)

// agentsVariable names the folder through which a test controls its fake job agents.
const agentsVariable = "FAKE_JOB_AGENTS"

// TestMain lets this program be the real host agent on a machine, and a fake agent for each of its jobs.
// Those end with syscall.Exit, since os.Exit takes a second under the race detector.
func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "keeper":
		err = hostagent.Serve(context.Background(), args[1], os.Stdin, os.Stdout)
	case slices.Equal(args, []string{"agent", "host"}):
		err = fakeAgents(os.Getenv(agentsVariable)).run()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// fakeAgents is a folder with two files for each job. Its agent locks "starts" and adds a byte to it, and then waits for "outcome".
type fakeAgents string

func (a fakeAgents) file(id int64, name string) string {
	return filepath.Join(string(a), fmt.Sprintf("%d.%s", id, name))
}

// run is the agent's process. It also ends when its test has removed the folder.
func (a fakeAgents) run() error {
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
	for a.starts(id) > 0 {
		outcome, err := os.ReadFile(a.file(id, "outcome"))
		if err == nil {
			_, err = syscall.Write(3, outcome)
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fs.ErrNotExist
}

func (a fakeAgents) starts(id int64) int {
	marks, _ := os.ReadFile(a.file(id, "starts"))
	return len(marks)
}

func (a fakeAgents) isRunning(id int64) bool {
	starts, err := os.Open(a.file(id, "starts"))
	if err != nil {
		return false
	}
	defer starts.Close()
	return errors.Is(syscall.Flock(int(starts.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// end makes the job's agent write those bytes as its outcome, and exit.
func (a fakeAgents) end(t *testing.T, id int64, outcome []byte) {
	t.Helper()
	must(t, os.WriteFile(a.file(id, "part"), outcome, 0o600))
	must(t, os.Rename(a.file(id, "part"), a.file(id, "outcome")))
}
