package gitlabsim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Pending is the state of a job that no runner has taken.
const Pending gitlab.State = "pending"

// Job is a job on the server.
type Job struct {
	server   *Server
	runner   *runner
	id       int64
	token    string
	spec     Spec
	pipeline pipeline
	done     chan struct{}

	// Server.mu guards the rest.
	record         Snapshot
	changed        broadcast
	neededBy       []*Job
	archiveName    string
	deferredFinals int
}

// ID returns the job's id.
func (j *Job) ID() int64 { return j.id }

// Token returns the job's token, which works while the job runs.
func (j *Job) Token() string { return j.token }

// Done is closed when the job has ended.
func (j *Job) Done() <-chan struct{} { return j.done }

// Cancel asks a running job to stop: it is canceling until its runner sends a final state. A pending job ends at once.
func (j *Job) Cancel() {
	j.server.mu.Lock()
	defer j.server.mu.Unlock()
	if j.activeLocked() {
		j.record.State = gitlab.Canceling
	} else {
		j.endLocked(gitlab.Canceled, "")
	}
}

// Abort cancels the job at once, so that nothing more is accepted for it.
func (j *Job) Abort() {
	j.server.mu.Lock()
	defer j.server.mu.Unlock()
	j.endLocked(gitlab.Canceled, "")
}

// Snapshot returns what the server knows of the job now.
func (j *Job) Snapshot() Snapshot {
	snapshot, _ := j.watch()
	return snapshot
}

func (j *Job) watch() (_ Snapshot, changed <-chan struct{}) {
	j.server.mu.Lock()
	defer j.server.mu.Unlock()
	snapshot := j.record
	snapshot.Trace = slices.Clip(snapshot.Trace)
	snapshot.Artifacts = maps.Clone(snapshot.Artifacts)
	return snapshot, j.changed.next()
}

// WaitLine waits until one of the log's Lines equals line. It fails if the job or ctx ends first.
func (j *Job) WaitLine(ctx context.Context, line string) error {
	for {
		snapshot, changed := j.watch()
		if slices.Contains(snapshot.Lines(), line) {
			return nil
		}
		if !snapshot.Finished.IsZero() {
			return fmt.Errorf("job %d ended as %s without the line %q", j.id, snapshot.State, line)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("job %d is %s and has not logged the line %q: %w", j.id, snapshot.State, line, context.Cause(ctx))
		}
	}
}

func (j *Job) endedLocked() bool { return !j.record.Finished.IsZero() }

func (j *Job) activeLocked() bool {
	return j.record.State == gitlab.Running || j.record.State == gitlab.Canceling
}

func (j *Job) expiredLocked() bool {
	return time.Since(j.record.Accepted) > j.spec.Timeout+gitlab.TokenGrace
}

// readyLocked reports whether the job may be handed out.
func (j *Job) readyLocked() bool {
	return j.record.State == Pending && !slices.ContainsFunc(j.spec.Needs, func(needed *Job) bool { return !needed.endedLocked() })
}

// endLocked gives the job its final state, unless it has one.
func (j *Job) endLocked(state gitlab.State, reason gitlab.FailureReason) {
	if j.endedLocked() {
		return
	}
	if j.record.State == gitlab.Canceling {
		state, reason = gitlab.Canceled, ""
	}
	j.record.State = state
	j.record.FailureReason = reason
	j.record.Finished = time.Now()
	j.changed.notify()
	close(j.done)
	for _, waiting := range j.neededBy {
		if waiting.readyLocked() {
			waiting.runner.changeQueueVersionLocked()
		}
	}
}
