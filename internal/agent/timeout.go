package agent

import (
	"github.com/berth-ci/berth/internal/job"
)

// waitingForContainers is what is under way once the project folder is ready.
const waitingForContainers = "its containers to start"

// setPreparing records what the job waits for before its script. The text completes "waiting for".
func (e *engine) setPreparing(what string) { e.preparing.Store(&what) }

// whileJobCodeRuns makes a timeout the job's own, until done is called.
func (e *engine) whileJobCodeRuns() (done func()) {
	before := e.preparing.Swap(nil)
	return func() { e.preparing.Store(before) }
}

// timedOut returns the error of a job whose timeout passes now. A job whose script has not begun is not blamed for that.
func (e *engine) timedOut() error {
	preparing := e.preparing.Load()
	if preparing == nil {
		return e.plan.Record.TimedOut()
	}
	failure := e.plan.Record.TimedOutDuring(job.Delay{For: *preparing})
	if *preparing == waitingForContainers && e.plan.Build.Image != "" {
		return unstartedError{failure}
	}
	return failure
}

// unstartedError is a failure that the manager may be able to explain better, since it sees why a container does not start.
type unstartedError struct{ *job.Failure }

func (u unstartedError) Unwrap() []error { return []error{u.Failure, errNotStarted} }
