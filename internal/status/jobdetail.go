package status

import (
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// JobDetail is all that a manager can tell of one job, while it lasts or once it has ended. It holds no secret.
type JobDetail struct {
	Job
	// GitLab is the URL of the runner's GitLab.
	GitLab    string   `json:"gitlab"`
	ProjectID int64    `json:"project_id,omitempty"`
	Runner    string   `json:"runner"`
	Timeline  Timeline `json:"timeline"`
	// Requests are those of the build container, which is what Peaks are measured in. Only Kubernetes has them.
	Requests Size `json:"requests,omitzero"`

	// Only a job that has ended has the rest. Stages and Peaks come from its agent, so the job can forge them.

	Ended  time.Time   `json:"ended,omitzero"`
	Stages []StageTime `json:"stages,omitempty"`
	// Peaks has 0 for what was not measured.
	Peaks Size `json:"peaks,omitzero"`
	// OutOfMemory means that the kernel has killed one of its processes, so the job may have needed more than its peak.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
	// Failure is nil for a job that has succeeded.
	Failure *JobFailure `json:"failure,omitempty"`
}

// StageTime is how long one of a job's stages took, such as get_sources.
type StageTime struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// Duration returns Seconds as a duration.
func (s StageTime) Duration() time.Duration { return fromSeconds(s.Seconds) }

// JobFailure is why a job has failed, or that it was canceled. Reason and Cause are among the constants of their types.
type JobFailure struct {
	Reason gitlab.FailureReason `json:"reason"`
	Cause  job.Cause            `json:"cause"`
	// System is true if the infrastructure caused the failure, rather than the job.
	System   bool `json:"system"`
	ExitCode int  `json:"exit_code,omitempty"`
	// Message has the job's secrets masked. It is never served, since it can quote the job's output, which needs a login in GitLab.
	Message string `json:"-"`
}

// The largest peaks that are believed. No machine has more.
const (
	maxPeakMilliCPU    = 4096 * 1000
	maxPeakMemoryBytes = 64 << 40
)

// WithOutcome returns the detail of the job once it has ended. Mask hides the job's secrets in a text.
func (d JobDetail) WithOutcome(outcome job.Outcome, ended time.Time, mask func(string) string) JobDetail {
	d.Ended = ended
	d.Running = false
	d.Phase = ""
	d.Waiting = ""
	for name, took := range outcome.Stages.All() {
		d.Stages = append(d.Stages, StageTime{Name: name, Seconds: took.Seconds()})
	}
	d.Peaks = Size{
		MilliCPU:    plausiblePeak(outcome.Peaks.MilliCPU, maxPeakMilliCPU),
		MemoryBytes: plausiblePeak(outcome.Peaks.MemoryBytes, maxPeakMemoryBytes),
	}
	d.OutOfMemory = outcome.Peaks.OutOfMemory
	if failure := outcome.Failure; failure != nil {
		d.OutOfMemory = d.OutOfMemory || failure.KnownCause() == job.CauseOutOfMemory
		d.Failure = &JobFailure{
			Reason:   failure.Reason.Known(),
			Cause:    failure.KnownCause(),
			System:   failure.IsInfrastructure(),
			ExitCode: failure.ExitCode,
			Message:  mask(failure.Message),
		}
	}
	return d
}

// plausiblePeak returns the peak, or 0 for one that cannot have been measured.
func plausiblePeak(peak, most int64) int64 {
	if peak < 0 || peak > most {
		return 0
	}
	return peak
}

// HasEnded reports whether the job has an outcome.
func (d JobDetail) HasEnded() bool { return !d.Ended.IsZero() }

// HasFailed reports whether the job has failed. One that was canceled has not.
func (d JobDetail) HasFailed() bool { return d.Failure != nil && d.Failure.Cause != job.CauseCanceled }

// WasAdopted reports whether another manager has placed the job.
func (d JobDetail) WasAdopted() bool { return !d.Timeline.LastEntered(StateAdopted).IsZero() }

// Duration returns the time from the acceptance of a job that has ended to its end.
func (d JobDetail) Duration() time.Duration { return max(d.Ended.Sub(d.Accepted), 0) }

// RunTime returns for how long a job that has ended was running. It is 0 for one that never started.
// If its manager did not see it start, the times of its stages stand in, as far as the manager's own clock allows.
func (d JobDetail) RunTime() time.Duration {
	var stages time.Duration
	for _, stage := range d.Stages {
		stages += stage.Duration()
	}
	last := d.Timeline.lastBeforeEnd()
	switch {
	case last.State == StatePlaced:
		return min(stages, d.Ended.Sub(last.At))
	case last.State == StateRunning && !d.WasAdopted():
		return d.Ended.Sub(last.At)
	case last.State == StateRunning && stages == 0: // it was killed
		return d.Duration()
	case last.State == StateRunning, last.State == StateAdopted:
		return min(stages, d.Duration())
	}
	return 0
}

// StartWait returns how long a job that has ended waited between its acceptance and its start, or its end if it never started.
// That is not known of an adopted job.
func (d JobDetail) StartWait() (wait time.Duration, isKnown bool) {
	if d.WasAdopted() {
		return 0, false
	}
	return max(d.Duration()-d.RunTime(), 0), true
}

// Shorten cuts a text that has more than limit bytes, and marks the cut. Mask the text first, since no mask matches half a secret.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
