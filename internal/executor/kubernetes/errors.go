package kubernetes

import (
	"errors"
	"fmt"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// refusalFailure explains to the job's author why its objects were not created.
func refusalFailure(err error, timeout time.Duration) *job.Failure {
	if failure, ok := errors.AsType[*job.Failure](err); ok {
		return failure
	}
	message := fmt.Sprintf("the cluster refused the job's pod: %v. "+
		"The job's image, services and variables, or the runner's [runners.kubernetes], must change to satisfy it", err)
	if kubeapi.MayBeAcceptedLater(err) {
		message = fmt.Sprintf("the cluster did not accept the job's pod within %s (poll_timeout): %v", timeout, err)
	}
	return job.Failf(gitlab.SystemFailure, "%s", message).WithCause(job.CauseRefused)
}
