package job

import (
	"slices"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Cause says why a job failed, more closely than GitLab's reasons do. Metrics are labelled with it.
type Cause string

// The causes.
const (
	CauseScript         Cause = "script"
	CauseOutOfMemory    Cause = "out_of_memory"
	CauseTimeout        Cause = "timeout"
	CauseCanceled       Cause = "canceled"
	CauseConfiguration  Cause = "configuration"
	CauseImage          Cause = "image"    // the job names one that cannot be had
	CauseRegistry       Cause = "registry" // the cluster or host cannot pull what it should be able to
	CauseNoCapacity     Cause = "no_room"
	CauseRefused        Cause = "refused"
	CauseUnschedulable  Cause = "unschedulable"
	CauseStartTimeout   Cause = "start_timeout"
	CauseEvicted        Cause = "evicted"
	CausePreempted      Cause = "preempted"
	CauseNodeLost       Cause = "node_lost"
	CauseDeleted        Cause = "deleted"
	CauseNoRoute        Cause = "no_route"
	CauseManagerStopped Cause = "manager_stopped"
	CauseSystem         Cause = "system"
)

var (
	jobCauses = []Cause{
		CauseScript,
		CauseOutOfMemory,
		CauseTimeout,
		CauseCanceled,
		CauseConfiguration,
		CauseImage,
		CauseManagerStopped,
	}
	infrastructureCauses = []Cause{
		CauseRegistry,
		CauseNoCapacity,
		CauseRefused,
		CauseUnschedulable,
		CauseStartTimeout,
		CauseEvicted,
		CausePreempted,
		CauseNodeLost,
		CauseDeleted,
		CauseNoRoute,
		CauseSystem,
	}
)

// WithCause sets the cause of a new failure.
func (f *Failure) WithCause(cause Cause) *Failure {
	f.Cause = cause
	return f
}

// KnownCause returns the failure's cause, or the one that its reason implies. That is one of the constants, whatever a job has forged.
func (f *Failure) KnownCause() Cause {
	if slices.Contains(jobCauses, f.Cause) || slices.Contains(infrastructureCauses, f.Cause) {
		return f.Cause
	}
	switch f.Reason {
	case gitlab.ScriptFailure:
		return CauseScript
	case gitlab.ExecutionTimeout:
		return CauseTimeout
	case gitlab.ConfigurationError, gitlab.Unsupported:
		return CauseConfiguration
	case gitlab.ImagePullFailure:
		return CauseImage
	}
	return CauseSystem
}

// IsInfrastructure reports whether the infrastructure caused the failure, so that the job might have done better elsewhere. It is false for nil.
func (f *Failure) IsInfrastructure() bool {
	return f != nil && slices.Contains(infrastructureCauses, f.KnownCause())
}
