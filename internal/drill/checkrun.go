package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// jobTimeout limits each job of the drill. It covers the longest wait for a pod, and a script that runs to its own timeout.
const jobTimeout = maxPodStartSeconds*time.Second + 2*time.Minute

// check is one behaviour that the drill verifies by running jobs.
type check struct {
	name, proves string
	fn           func(context.Context, *checkRun) error
	// skip says why the entry cannot have this check.
	skip string
	// exclusive keeps other checks from running at the same time.
	exclusive bool
	// essential stops the drill if this exclusive check fails.
	essential bool
	// excludeFromTimings is set where the drill keeps the job waiting, since its duration says nothing about the runner.
	excludeFromTimings bool
}

// state is where a checkRun is in its life.
type state int

const (
	waiting state = iota
	running
	passed
	failed
	skipped
	interrupted
)

// checkStatus is a snapshot of a checkRun, for display.
type checkStatus struct {
	state state
	// detail is the current activity, and at the end what was proved or why it failed.
	detail       string
	began, ended time.Time
}

// checkRun is one run of a check.
type checkRun struct {
	check
	sandbox *sandbox
	// jobs and advice may be read once the check has ended. The last job is the one that a failure is about.
	jobs   []*gitlabsim.Job
	advice string

	mu      sync.Mutex
	current checkStatus
}

func (t *checkRun) status() checkStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.current
}

func (t *checkRun) set(state state, detail string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = checkStatus{state: state, detail: detail, began: cmp.Or(t.current.began, time.Now()), ended: time.Now()}
}

func (t *checkRun) setActivity(what string) { t.set(running, what) }

func (t *checkRun) run(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	if t.skip != "" {
		t.set(skipped, t.skip)
		return
	}
	t.setActivity("running")
	switch err := t.fn(ctx, t); {
	case err == nil:
		t.set(passed, t.proves)
	case ctx.Err() != nil:
		t.set(interrupted, "interrupted")
	default:
		t.set(failed, err.Error())
	}
}

// start queues a job for this check. Its script may rely on a POSIX shell and on nothing else.
func (t *checkRun) start(spec gitlabsim.Spec) *gitlabsim.Job {
	spec.Name = t.name
	spec.Timeout = jobTimeout
	spec.Variables = slices.Concat([]gitlab.Variable{
		// In a folder that is reused, an earlier job's files could pass for a cache or an artifact.
		{Key: "GIT_STRATEGY", Value: "clone"},
		{Key: "GIT_CHECKOUT", Value: "true"},
		// A script that waits must end by itself if the drill is killed.
		{Key: "RUNNER_SCRIPT_TIMEOUT", Value: "1m"},
	}, spec.Variables)
	job := t.sandbox.enqueue(spec)
	t.jobs = append(t.jobs, job)
	return job
}

// expect runs a job to its end, and fails unless it has the wanted result.
func (t *checkRun) expect(ctx context.Context, spec gitlabsim.Spec, want result) (*gitlabsim.Job, error) {
	job := t.start(spec)
	return job, want.await(ctx, job)
}

// result is what GitLab should know of a job in the end.
type result struct {
	// state is success if it is empty.
	state    gitlab.State
	reason   gitlab.FailureReason
	exitCode int
	// lines are whole lines that the log has exactly once, and lacks is text that is nowhere in it.
	lines, lacks []string
}

// await waits for the job to end, and compares it with the wanted result.
func (want result) await(ctx context.Context, job *gitlabsim.Job) error {
	if !eventually(ctx, jobTimeout, func() bool { return hasEnded(job) }) {
		return fmt.Errorf("the job is still %s after %s", job.Snapshot().State, jobTimeout)
	}
	if strings.Contains(job.Snapshot().Text(), job.Token()) {
		return errors.New("the log shows the job's token")
	}
	return want.compare(job.Snapshot())
}

func hasEnded(job *gitlabsim.Job) bool {
	select {
	case <-job.Done():
		return true
	default:
		return false
	}
}

func (want result) compare(got gitlabsim.Snapshot) error {
	// GitLab shows no exit code for a canceled job.
	if got.State == gitlab.Canceled {
		got.ExitCode = 0
	}
	is := describeResult(got.State, got.FailureReason, got.ExitCode)
	should := describeResult(cmp.Or(want.state, gitlab.Success), want.reason, want.exitCode)
	switch {
	case is != should:
		return fmt.Errorf("the job ended as %s, not as %s", is, should)
	case got.Checksum == gitlabsim.ChecksumMismatched:
		return errors.New("the log that arrived is not the log that was sent")
	}
	lines := got.Lines()
	for _, line := range want.lines {
		switch first := slices.Index(lines, line); {
		case first < 0:
			return fmt.Errorf("the log lacks the line %q", line)
		case slices.Contains(lines[first+1:], line):
			return fmt.Errorf("the log repeats the line %q", line)
		}
	}
	for _, text := range want.lacks {
		if strings.Contains(got.Text(), text) {
			return fmt.Errorf("the log holds %q", text)
		}
	}
	return nil
}

func describeResult(state gitlab.State, reason gitlab.FailureReason, exitCode int) string {
	switch {
	case exitCode != 0:
		return fmt.Sprintf("%s (%s, exit code %d)", state, reason, exitCode)
	case reason != "":
		return fmt.Sprintf("%s (%s)", state, reason)
	}
	return string(state)
}
