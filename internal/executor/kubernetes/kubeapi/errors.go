package kubeapi

import (
	"context"
	"errors"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// statusOf returns the API server's answer in err, or nil if there was none.
func statusOf(err error) *metav1.Status {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return &status.ErrStatus
	}
	return nil
}

// IsTransient reports whether the same request may succeed later. A 401 passes when a rotated token is read again.
func IsTransient(err error) bool {
	if errors.Is(err, journal.ErrTakenOver) {
		return false
	}
	status := statusOf(err)
	return status == nil || status.Code >= 500 || status.Code == http.StatusTooManyRequests ||
		status.Code == http.StatusRequestTimeout || status.Code == http.StatusUnauthorized
}

// IsServerError reports whether the API server failed or could not be reached.
// Unlike IsTransient it is false for a 401, since a job's own token is never rotated.
func IsServerError(err error) bool {
	_, final := errors.AsType[*job.Failure](err)
	return IsTransient(err) && !final && !apierrors.IsUnauthorized(err)
}

// MayBeAcceptedLater reports whether the cluster may accept the same object later, with no change to it.
func MayBeAcceptedLater(err error) bool {
	return IsServerError(err) ||
		IsQuotaExceeded(err) ||
		apierrors.IsConflict(err) || // between writers of a quota's status
		strings.Contains(err.Error(), `serviceaccount "default" not found`) // a new namespace gets it a moment later
}

// IsQuotaExceeded reports whether a ResourceQuota has refused an object.
func IsQuotaExceeded(err error) bool {
	return apierrors.IsForbidden(err) && (strings.Contains(err.Error(), "exceeded quota") || strings.Contains(err.Error(), "status unknown for quota"))
}

// IsAbout reports whether the API server's answer concerns an object of that resource.
func IsAbout(err error, resource string) bool {
	status := statusOf(err)
	return status != nil && status.Details != nil && status.Details.Kind == resource
}

// RetryWhileThrottled repeats a call for as long as the server answers 429.
func RetryWhileThrottled(ctx context.Context, call func() error) error {
	return backoff.Retry(ctx, apierrors.IsTooManyRequests, call)
}
