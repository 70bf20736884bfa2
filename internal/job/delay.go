package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Delay is why a job has not started yet. The zero value means that nothing is known to hold it up.
type Delay struct {
	// For completes "waiting for", as "quota" or "a node" does.
	For string
	// Detail says more, and may be empty.
	Detail string
	// Limit is how long the wait may last, or 0 if that is not worth saying.
	Limit time.Duration
	// Reason and Cause are what the job fails with if it runs out of time meanwhile. By default they are SystemFailure and CauseStartTimeout.
	Reason gitlab.FailureReason
	Cause  Cause
}

// IsZero reports whether nothing is known to hold the job up.
func (d Delay) IsZero() bool { return d.For == "" }

// String returns what the job waits for, with any detail.
func (d Delay) String() string {
	if d.Detail == "" {
		return d.For
	}
	return d.For + ": " + d.Detail
}

// LogLine returns the line for the job's log.
func (d Delay) LogLine() string {
	line := "Waiting for " + d.String()
	if d.Limit > 0 {
		line = fmt.Sprintf("Waiting up to %s for %s", d.Limit.Round(time.Second), d)
	}
	if d.Detail == "" {
		line += "..."
	}
	return line
}

// OutOfTime returns the failure of a job whose script had not begun when a limit passed. That is not the job's fault, so it is no ExecutionTimeout.
// The limit is named as in "prepare_timeout (5m0s)".
func (d Delay) OutOfTime(limit string) *Failure {
	failure := Failf(cmp.Or(d.Reason, gitlab.SystemFailure), "%s passed before the job's script began", limit)
	if !d.IsZero() {
		failure.Message += ". It was waiting for " + d.String()
	}
	return failure.WithCause(cmp.Or(d.Cause, CauseStartTimeout))
}

// TimedOutDuring is TimedOut for a job whose script has not begun.
func (r Record) TimedOutDuring(delay Delay) *Failure {
	return delay.OutOfTime(fmt.Sprintf("the timeout of %s", r.Deadline.Sub(r.Accepted)))
}

// SameButForNumbers reports whether two reasons differ in nothing else. Counts of nodes, amounts and ports change while a reason lasts.
func SameButForNumbers(a, b string) bool {
	return slices.Equal(strings.FieldsFunc(a, unicode.IsDigit), strings.FieldsFunc(b, unicode.IsDigit))
}
