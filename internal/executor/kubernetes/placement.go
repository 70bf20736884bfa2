package kubernetes

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// stopGrace is the grace period of a pod that the manager stops. Its agent only has to flush the log.
	stopGrace = 5 * time.Second
	// forceDeleteGrace is how long a pod that was deleted by force may still run: a kubelet allows two seconds whatever is asked.
	forceDeleteGrace = 2500 * time.Millisecond
	// statusLag is how long a kubelet may take to report what has happened.
	statusLag = 5 * time.Second
	// attemptsPerTry keeps the pods' names apart where two cells share a namespace.
	attemptsPerTry = 1000
)

// placement is a job and its current pod.
type placement struct {
	executor *Executor
	record   job.Record
	// plan is kept for as long as the job might be placed again.
	plan *job.Plan
	// logToJob adds to the job's log before its agent starts. It is nil for an adopted job.
	logToJob        func(string)
	loggedQuotaWait bool
	// tryOtherCell is the order's while the job is being placed, and otherwise nil.
	tryOtherCell func() bool
	// unarmed is true until the pod's Secret may exist. Without that, nothing can run.
	secretMayExist bool
	// reservation is what the next pod has of the quotas, or nil.
	reservation *reservation
	// waitingSince is when the wait for a running pod began. A wait for quota comes before it.
	waitingSince time.Time

	// attempt numbers the job's pods. The next four fields describe the current one.
	attempt int
	podKey
	uid             types.UID
	perJobNamespace bool
	// size is that of the pod as it was created, which is known before the watch shows it.
	size capacity.Size

	// cache shows the pod's namespace until leave is called, and client acts in it.
	cache        *namespaceCache
	releaseCache func()
	client       *client
	tracker      *podTracker

	recreateBackoff backoff.Backoff
	// endedServices is what the agent has been told about its services.
	endedServices job.EndedServices
	// forwardedLogs is what it has been given of their logs.
	forwardedLogs string
	logsReadAt    time.Time
}

func (p *placement) Record() job.Record { return p.record }

func (p *placement) lastState() *podState {
	if p.tracker == nil {
		return nil
	}
	return p.cache.latest(p.tracker)
}

// NeverRan implements executor.Placement.
func (p *placement) NeverRan() bool {
	if !p.secretMayExist {
		return true
	}
	pod := p.lastState()
	return p.plan != nil && pod != nil && pod.neverRan()
}

func (p *placement) Node() string {
	if pod := p.lastState(); pod != nil {
		return pod.node
	}
	return ""
}

func (p *placement) moveToOtherCell() bool {
	return !p.secretMayExist && p.tryOtherCell != nil && p.tryOtherCell()
}

func (p *placement) startDeadline() time.Time {
	return p.waitingSince.Add(p.executor.site.StartTimeout)
}

// Size implements executor.Sized. It is the pod's requests, with all that admission has added.
func (p *placement) Size() executor.Size {
	size := p.size
	if pod := p.lastState(); pod != nil { // an adopted job has only this
		size = size.AtLeast(pod.size.Amounts)
	}
	cpu := size.Amounts[corev1.ResourceRequestsCPU]
	memory := size.Amounts[corev1.ResourceRequestsMemory]
	return executor.Size{MilliCPU: cpu.MilliValue(), MemoryBytes: memory.Value()}
}
