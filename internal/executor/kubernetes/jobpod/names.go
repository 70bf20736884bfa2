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
	// SizingKeyAnnotation names the history that the job's peaks belong to.
	SizingKeyAnnotation = keyPrefix + "sizing-key"
	// KeptUntilLabel is on a pod whose job has failed and is over, and which stays for debugging. It is a Unix time.
	KeptUntilLabel = keyPrefix + "kept-until"

	// WarmShapeLabel is the same on warm pods that fit the same jobs. A manager that keeps such pods has it as its Lease's annotation.
	WarmShapeLabel = keyPrefix + "warm-shape"
	// WarmImageAnnotation is the image that a warm pod's build container was given, which admission may have spelt otherwise.
	WarmImageAnnotation = keyPrefix + "warm-image"
	// WarmLoginsAnnotation is a keyed hash of its pull secret, or empty.
	WarmLoginsAnnotation = keyPrefix + "warm-logins"
	// WarmClaimAnnotation is a job.WarmClaim, and ClaimedAtAnnotation its time.
	WarmClaimAnnotation = keyPrefix + "warm-claim"
	ClaimedAtAnnotation = keyPrefix + "claimed-at"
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

// Keys of a job's Secrets.
const (
	PlanKey   = "plan"
	RecordKey = "record"
	// SecretCountKey is in the first of several.
	SecretCountKey = "secrets"
)

// SecretName returns the name of a pod's Secret at that position. The first has the pod's own.
func SecretName(pod string, position int) string {
	if position == 0 {
		return pod
	}
	return fmt.Sprintf("%s-part%d", pod, position)
}

// WarmOwner returns the OwnerLabel of a runner's idle warm pods. It is no runner's, so all releases count these pods against quota and none adopts them.
func WarmOwner(owner job.Owner) job.Owner { return "warm-" + owner }

// Name returns the name of a job's pod. It is the same on every retry, so that a create whose reply was lost cannot make a second pod.
func Name(owner job.Owner, jobID int64, podNumber int) string {
	return fmt.Sprintf("berth-%s-%d-%d", owner, jobID, podNumber)
}
