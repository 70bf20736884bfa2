package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

// maxParallelAdoptions is how many jobs' Secrets are read at once.
const maxParallelAdoptions = 8

// Adopt implements executor.Executor. It also deletes the kept pods that are due. Only one goroutine calls it.
func (e *Executor) Adopt(ctx context.Context) []executor.Placement {
	if e.cache.StaleError() != nil || e.lease.Check() != nil {
		return nil
	}
	now := time.Now()
	untracked, ownJobs := e.cache.UntrackedPodsOf(e.owner)
	untracked = e.removeKeptPods(ctx, untracked, now)
	leases := e.takeover.TakeLeases(ctx, ownJobs, now)
	if e.journal != nil {
		e.journal.ReadTakenOver(ctx, leases)
		e.journalUnwritten()
	}
	e.removeOrphanedWarmPods(ctx, leases)
	adopted := e.adoptPrefetched(leases, now)

	var (
		mu      sync.Mutex
		readers errgroup.Group
	)
	readers.SetLimit(maxParallelAdoptions)
	for _, pod := range slices.Concat(e.takeover.PodsToAdopt(untracked, leases, now), e.podsLeftInThisProcess(untracked)) {
		readers.Go(func() error {
			if p := e.adoptPod(ctx, pod); p != nil {
				mu.Lock()
				defer mu.Unlock()
				adopted = append(adopted, p)
			}
			return nil
		})
	}
	_ = readers.Wait()
	for _, p := range adopted {
		e.adopted.add(p.Record().ID)
		if e.journal != nil {
			e.journal.Delete(p.Record().ID) // its record wins
		}
	}
	return adopted
}

// podsLeftInThisProcess picks the pods that an earlier executor without a Lease has left, as it does after a suspension.
func (e *Executor) podsLeftInThisProcess(untracked []*podcache.Pod) (left []*podcache.Pod) {
	for _, pod := range untracked {
		if _, found := e.clusters.closedWithoutLease.Load(pod.Manager); found {
			left = append(left, pod)
		}
	}
	return left
}

// adoptedJobs has the ids of the jobs that Adopt has returned, until they are left or removed.
type adoptedJobs struct{ ids sync.Map }

func (a *adoptedJobs) add(jobID int64)    { a.ids.Store(jobID, true) }
func (a *adoptedJobs) remove(jobID int64) { a.ids.Delete(jobID) }

func (a *adoptedJobs) has(jobID int64) bool {
	_, found := a.ids.Load(jobID)
	return found
}

// adoptPod tracks a pod and reads its job. It returns nil if that must be tried again later, or if the pod has no job, which it then deletes.
func (e *Executor) adoptPod(ctx context.Context, pod *podcache.Pod) *placement {
	t := e.cache.Track(pod.Key)
	if t == nil {
		return nil
	}
	p, err := e.loadPlacement(ctx, pod)
	if err == nil {
		p.tracker = t
		return p
	}
	deleted := false
	if !kubeapi.IsTransient(err) || errors.Is(err, errBadRecord) {
		// Its manager died between its two writes, or it was tampered with. If the job is not in the journal, nobody can tell GitLab.
		e.log.Warn("Removing a pod whose job has no record", "job", pod.JobID, "pod", pod.Name, "error", err)
		err = e.placementOf(pod).deleteObjects(ctx)
		deleted = err == nil
	}
	if err != nil && ctx.Err() == nil {
		e.log.Warn("Job could not be adopted yet", "job", pod.JobID, "error", err)
	}
	e.cache.Untrack(pod.Key, deleted)
	return nil
}

var errBadRecord = errors.New("the job's Secret holds no record")

// placementOf returns a placement with the fields that can be read from the pod alone.
func (e *Executor) placementOf(pod *podcache.Pod) *placement {
	podNumber, _ := strconv.Atoi(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:])
	return &placement{
		executor:        e,
		template:        e.template,
		logToJob:        func(string) {},
		mayHavePlan:     true,
		waitingSince:    pod.Created,
		podNumber:       podNumber,
		Key:             pod.Key,
		uid:             pod.UID,
		perJobNamespace: pod.PerJobNamespace,
		cache:           e.cache,
		releaseCache:    func() {},
		client:          e.cache.Client.InNamespace(pod.Namespace),
	}
}

// loadPlacement reads a pod's job from its Secrets.
func (e *Executor) loadPlacement(ctx context.Context, pod *podcache.Pod) (*placement, error) {
	p := e.placementOf(pod)
	var data jobpod.SecretData
	for len(data) == 0 || len(data) < jobpod.SecretCount(data[0]) {
		var secret corev1.Secret
		if err := p.client.Do(ctx, kubeapi.Request{Call: kubeapi.GetSecret, Name: jobpod.SecretName(pod.Name, len(data)), Into: &secret}); err != nil {
			return nil, err
		}
		data = append(data, secret.Data)
	}
	var err error
	if p.record, err = data.Record(); err != nil {
		return nil, fmt.Errorf("%w: %w", errBadRecord, err)
	}
	if pod.Phase == corev1.PodPending || pod.Warm != nil && !pod.BuildCreated || pod.GaveUpWhileWarm() || pod.MayLackPlan(time.Now()) {
		p.plan, _ = data.Plan() // another release's cannot be read, so its job is not placed again
	}
	return p, nil
}
