package kubernetes

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// stopGrace is the grace period of a pod that the manager stops. Its agent only has to flush the log.
	stopGrace = 5 * time.Second
	// forceDeleteGrace is how long a pod that was deleted by force may still run: a kubelet allows two seconds whatever is asked.
	forceDeleteGrace = 2500 * time.Millisecond
	// statusLag is how long a kubelet may take to report what has happened.
	statusLag = 5 * time.Second
	// podNumbersPerCell is the range of pod numbers for each PlaceRequest.Failovers. It keeps the names apart where two cells share a namespace.
	podNumbersPerCell = 1000
)

// placement is a job and its current pod. It implements executor.Placement and executor.Retrier.
type placement struct {
	executor *Executor
	// template is the executor's, with the job's sized requests and the pull policies that have failed.
	template *jobpod.Template
	record   job.Record
	// plan is kept for as long as the job might be placed again.
	plan *job.Plan
	// observer is that of the PlaceRequest, and then that of the latest Wait.
	observer executor.Observer
	// logToJob is PlaceRequest.Log. It does nothing for an adopted job, or once an agent has had the log.
	logToJob func(line string)
	// chosenSize is for the first pod that is not a warm one.
	chosenSize jobSize
	// waitedForQuota is true if the current pod had to.
	waitedForQuota bool
	// moveToOtherCell is PlaceRequest.Move while Place runs, and otherwise nil.
	moveToOtherCell func() bool
	// mayHavePlan is true once the create of a new pod's Secret, or the claim of a warm pod, has been sent. Until then, nothing can have run.
	mayHavePlan bool
	// reservation is the quota that is held for the next pod, or nil.
	reservation *quota.Reservation
	// waitingSince is when poll_timeout began. It begins again after the first pod's wait for quota.
	waitingSince time.Time

	// podNumber numbers the job's pods. The next four fields describe the current one.
	podNumber int
	podcache.Key
	uid             types.UID
	perJobNamespace bool
	// requests are those of the pod as it was created, which are known before the watch shows it.
	requests executor.Requests

	// cache watches the pod's namespace until releaseCache is called.
	cache        *podcache.Cache
	releaseCache func()
	// client acts in that namespace.
	client   *kubeapi.Client
	tracker  *podcache.Tracker
	progress startProgress
	// isDone is true once the job has been left or removed.
	isDone bool
	// isKept is true if Remove has left the pod for debugging.
	isKept bool

	// podToReplace is the pod for which Wait has returned, if it never ran and another has time to start. Otherwise it is nil.
	podToReplace    *podcache.Pod
	recreateBackoff backoff.Backoff
	// replacement is set if the current pod is stopped so that another can follow.
	replacement *replacement
	// imageUnchanged means that the claim of a warm pod was to replace its build container, and will not.
	imageUnchanged bool
	// endedServices is what the agent has been told about services that have exited.
	endedServices job.EndedServices
	// forwardedLogs is what the agent has been given of the services' logs.
	forwardedLogs string
	logsReadAt    time.Time
}

// Record implements executor.Placement.
func (p *placement) Record() job.Record { return p.record }

// IsRecorded implements executor.Placement.
func (*placement) IsRecorded() bool { return true }

// lastState returns the last that was seen of the current pod, or nil.
func (p *placement) lastState() *podcache.Pod {
	if p.tracker == nil {
		return nil
	}
	return p.cache.Latest(p.tracker)
}

// Node implements executor.Placement.
func (p *placement) Node() string {
	if pod := p.lastState(); pod != nil {
		return pod.Node
	}
	return ""
}

// reserveOtherCell reports whether another cell now holds room for the job. It asks only if nothing of the job can have run.
// After true, the caller must return an error, and the manager then moves the job.
func (p *placement) reserveOtherCell() bool {
	return !p.mayHavePlan && p.moveToOtherCell != nil && p.moveToOtherCell()
}

// startDeadline returns when poll_timeout ends.
func (p *placement) startDeadline() time.Time {
	return p.waitingSince.Add(p.executor.executorInfo.StartTimeout)
}

// Size implements executor.Sized. It is the pod's requests, with all that admission has added.
func (p *placement) Size() executor.Size {
	size := executor.Size{MilliCPU: p.requests.MilliCPU, MemoryBytes: p.requests.MemoryBytes}
	if pod := p.lastState(); pod != nil { // an adopted job has only this
		seen := requestsOf(pod.Size)
		size.MilliCPU = max(size.MilliCPU, seen.MilliCPU)
		size.MemoryBytes = max(size.MemoryBytes, seen.MemoryBytes)
		size.BuildRequests = pod.BuildRequests
	}
	return size
}

func requestsOf(size capacity.Size) executor.Requests {
	cpu := size.Amounts[corev1.ResourceRequestsCPU]
	memory := size.Amounts[corev1.ResourceRequestsMemory]
	return executor.Requests{MilliCPU: cpu.MilliValue(), MemoryBytes: memory.Value()}
}
