package jobpod

import (
	"fmt"

	"github.com/berth-ci/berth/internal/job"
)

const keyPrefix = "berth-ci.github.io/"

// Labels and annotations. Later releases find and read running jobs by these.
const (
	OwnerLabel              = keyPrefix + "runner"
	ManagerLabel            = keyPrefix + "manager"
	JobLabel                = keyPrefix + "job"
	ConcurrentIDsAnnotation = keyPrefix + "seat"
	NoticeAnnotation        = keyPrefix + "notice"
	DelayAnnotation         = keyPrefix + "delay"
	EndedServicesAnnotation = keyPrefix + "ended-services"
	ServiceLogsAnnotation   = keyPrefix + "service-logs"
)

// Containers and volumes. The pod's shape is an interface, since patches and policies rely on it.
const (
	BuildName  = "build"
	HelperName = "helper"
	InitName   = "install-agent"

	RepoVolume    = "repo"
	SharedVolume  = "berth"
	PlanVolume    = "berth-plan"
	StartedVolume = "berth-started"
	NoticeVolume  = "berth-notice"
)

// Keys of a job's Secret.
const (
	PlanKey   = "plan"
	RecordKey = "record"
)

// Name returns the name of a job's pod and Secret. It is the same on every retry, so that a create whose reply was lost cannot make a second pod.
func Name(owner job.Owner, jobID int64, podNumber int) string {
	return fmt.Sprintf("berth-%s-%d-%d", owner, jobID, podNumber)
}
