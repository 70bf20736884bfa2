package agent

import (
	"errors"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// jobStatus is a value of CI_JOB_STATUS.
type jobStatus string

const (
	statusRunning  jobStatus = "running"
	statusSuccess  jobStatus = "success"
	statusFailed   jobStatus = "failed"
	statusCanceled jobStatus = "canceled"
	statusTimedOut jobStatus = "timedout"
)

// statusAfter returns the status of a job whose script has ended with err.
func statusAfter(err error) jobStatus {
	switch {
	case err == nil:
		return statusSuccess
	case errors.Is(err, errCanceled):
		return statusCanceled
	case job.AsFailure(err).Reason == gitlab.ExecutionTimeout:
		return statusTimedOut
	}
	return statusFailed
}
