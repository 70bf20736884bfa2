package rig

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// Job is a queued job, with assertions.
type Job struct {
	*gitlabsim.Job
	t *testing.T
}

// With returns the same rig, reporting to another test, such as a subtest.
func (r *Rig) With(t *testing.T) *Rig {
	copied := *r
	copied.T = t
	return &copied
}

// Enqueue queues a job for the rig's runner.
func (r *Rig) Enqueue(spec gitlabsim.Spec) Job { return Job{r.GitLab.Enqueue(r.Runner, spec), r.T} }

// Script queues a job that has only a script.
func (r *Rig) Script(entries ...string) Job { return r.Enqueue(gitlabsim.Spec{Script: entries}) }

// AwaitLine waits until the log has that whole line.
func (j Job) AwaitLine(line string) Job {
	j.t.Helper()
	ctx, cancel := context.WithTimeout(j.t.Context(), Patience)
	defer cancel()
	if err := j.WaitLine(ctx, line); err != nil {
		j.t.Fatalf("%v\n%s", err, tail(j.Snapshot()))
	}
	return j
}

// Cells returns those that the log names so far, in order.
func (j Job) Cells() (cells []string) {
	for _, line := range j.Snapshot().Lines() {
		if name, found := strings.CutPrefix(line, "Using cell "); found {
			cells = append(cells, name)
		}
	}
	return cells
}

// Want is what a job should end as.
type Want struct {
	// State is success if it is empty. Reason and ExitCode are checked only if they are set.
	State    gitlab.State
	Reason   gitlab.FailureReason
	ExitCode int
	// Lines are whole lines of the log. Once is text that it holds exactly once, not counting why it waited, and Lacks text that is nowhere in it.
	Lines, Once, Lacks []string
}

// Expect waits for the job's end and checks it.
func (j Job) Expect(want Want) gitlabsim.Snapshot {
	j.t.Helper()
	select {
	case <-j.Done():
	case <-time.After(Patience):
		j.t.Fatalf("job %d is still %s\n%s", j.ID(), j.Snapshot().State, tail(j.Snapshot()))
	}
	got, failedBefore := j.Snapshot(), j.t.Failed()
	if want.State == "" {
		want.State = gitlab.Success
	}
	if got.State != want.State || (want.Reason != "" && got.FailureReason != want.Reason) || (want.ExitCode != 0 && got.ExitCode != want.ExitCode) {
		j.t.Errorf("job %d ended as %s/%s/%d, want %s/%s/%d", j.ID(), got.State, got.FailureReason, got.ExitCode, want.State, want.Reason, want.ExitCode)
	}
	if got.Checksum == gitlabsim.ChecksumMismatched {
		j.t.Error("the final checksum does not match the log")
	}
	lines, text := got.Lines(), got.Text()
	for _, line := range want.Lines {
		if !slices.Contains(lines, line) {
			j.t.Errorf("the log has no line %q", line)
		}
	}
	// A job may first wait for the very reason that it then fails for.
	isDelay := func(line string) bool { return strings.HasPrefix(line, "Waiting ") }
	withoutDelays := strings.Join(slices.DeleteFunc(slices.Clone(lines), isDelay), "\n")
	for _, part := range want.Once {
		if count := strings.Count(text, part); count != 1 && strings.Count(withoutDelays, part) != 1 {
			j.t.Errorf("the log holds %q %d times, want once", part, count)
		}
	}
	for _, part := range append(slices.Clone(want.Lacks), j.Token()) {
		if strings.Contains(text, part) {
			j.t.Errorf("the log holds %q", part)
		}
	}
	if j.t.Failed() && !failedBefore {
		j.t.Log(tail(got))
	}
	return got
}

// HasItsChecksum reports whether the agent has sent the log's checksum, or could not, since the manager had to say there why the start was slow.
func HasItsChecksum(got gitlabsim.Snapshot) bool {
	return got.Checksum == gitlabsim.ChecksumMatched || got.Checksum == gitlabsim.ChecksumNone && strings.Contains(got.Text(), "Waiting for ")
}

func tail(snapshot gitlabsim.Snapshot) string {
	text := snapshot.Text()
	return "end of the job's log:\n" + text[max(len(text)-3000, 0):]
}

// With returns the same job, reporting to another test.
func (j Job) With(t *testing.T) Job { return Job{j.Job, t} }
