package kubernetes

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// statusOf returns the API server's answer in err, or nil if there was none.
func statusOf(err error) *metav1.Status {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return &status.ErrStatus
	}
	return nil
}

// isTransient reports whether the same request may succeed later. A 401 passes when a rotated token is read again.
func isTransient(err error) bool {
	status := statusOf(err)
	return status == nil || status.Code >= 500 || status.Code == http.StatusTooManyRequests ||
		status.Code == http.StatusRequestTimeout || status.Code == http.StatusUnauthorized
}

// isServerError reports whether the API server failed or could not be reached.
// Unlike isTransient it is false for a 401, since a job's own token is never rotated.
func isServerError(err error) bool {
	_, final := errors.AsType[*job.Failure](err)
	return isTransient(err) && !final && !apierrors.IsUnauthorized(err)
}

// mayBeAcceptedLater reports whether the cluster may accept the same object later, with no change to it.
func mayBeAcceptedLater(err error) bool {
	return isServerError(err) ||
		isQuotaExceeded(err) ||
		apierrors.IsConflict(err) || // between writers of a quota's status
		strings.Contains(err.Error(), `serviceaccount "default" not found`) // a new namespace gets it a moment later
}

// isQuotaExceeded reports whether a ResourceQuota has refused an object.
func isQuotaExceeded(err error) bool {
	return apierrors.IsForbidden(err) && (strings.Contains(err.Error(), "exceeded quota") || strings.Contains(err.Error(), "status unknown for quota"))
}

// refusalFailure explains to the job's author why its objects were not created.
func refusalFailure(err error, timeout time.Duration) *job.Failure {
	if failure, ok := errors.AsType[*job.Failure](err); ok {
		return failure
	}
	message := fmt.Sprintf("the cluster refused the job's pod: %v. "+
		"The job's image, services and variables, or the runner's [runners.kubernetes], must change to satisfy it", err)
	if mayBeAcceptedLater(err) {
		message = fmt.Sprintf("the cluster did not accept the job's pod within %s (poll_timeout): %v", timeout, err)
	}
	return job.Failf(gitlab.SystemFailure, "%s", message).WithCause(job.CauseRefused)
}

// tooLargeFailure explains a job that is larger than a whole quota.
func tooLargeFailure(shortage *capacity.Shortage) *job.Failure {
	return job.Failf(gitlab.ConfigurationError, "the job can never fit: %v. Ask for less or for fewer services, or have the quota raised", shortage)
}
