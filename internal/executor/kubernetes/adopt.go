package kubernetes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// adoptionDelayWithoutLease is how long a pod whose manager has no Lease may need attention before any manager adopts it.
	adoptionDelayWithoutLease = 30 * time.Second
	// watchLag is how far the watch of pods may trail the watch of Leases. It also bounds the requests that clear up.
	watchLag = 3 * time.Second
	// maxParallelAdoptions is how many jobs' Secrets are read at once.
	maxParallelAdoptions = 8
)

// adoptionState is what an executor remembers from one Adopt to the next.
type adoptionState struct {
	// unheldSince is when each Lease was first seen without a live holder.
	unheldSince map[string]time.Time
	// unattendedSince is when each pod that has no Lease was first seen to need a manager.
	unattendedSince map[string]time.Time

	prefetches sync.WaitGroup
	mu         sync.Mutex
	// prefetched holds the jobs that prefetchRecord has read, and when their pods began to terminate.
	prefetched map[*placement]time.Time
}

// Adopt implements executor.Executor. Only one goroutine calls it.
func (e *Executor) Adopt(ctx context.Context) []executor.Placement {
	if e.cache.staleError() != nil {
		return nil
	}
	now := time.Now()
	all, untracked := e.cache.podsOf(e.owner)
	ownJobs := len(all) - len(untracked)
	leases := e.takeOverLeases(ctx, all, ownJobs, now)
	adopted := e.adoptPrefetched(all, leases, now)

	var (
		mu      sync.Mutex
		readers errgroup.Group
	)
	readers.SetLimit(maxParallelAdoptions)
	for _, pod := range e.podsToAdopt(untracked, leases, now) {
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
	return adopted
}

// podsToAdopt picks the pods whose Lease this manager holds, and those without a Lease that have needed a manager for too long.
func (e *Executor) podsToAdopt(untracked []*podState, leases leaseStates, now time.Time) []*podState {
	var picked []*podState
	unattended := map[string]time.Time{}
	for _, pod := range untracked {
		lease, hasLease := leases[pod.manager]
		switch {
		case pod.manager == e.managerName || lease.holder == e.managerName:
			picked = append(picked, pod)
		case !hasLease && pod.needsManager(e.executorInfo.StartTimeout, now):
			unattended[pod.name] = firstSeen(e.adoption.unattendedSince, pod.name, now)
			if now.Sub(unattended[pod.name]) > adoptionDelayWithoutLease {
				picked = append(picked, pod)
			}
		}
	}
	e.adoption.unattendedSince = unattended
	return picked
}

// firstSeen returns the time that is recorded for the name, or now.
func firstSeen(first map[string]time.Time, name string, now time.Time) time.Time {
	if at, ok := first[name]; ok {
		return at
	}
	return now
}

// needsManager reports whether a pod must be reported on or removed: it has ended, or it will never run its job.
func (p *podState) needsManager(startTimeout time.Duration, now time.Time) bool {
	return p.ended() || p.terminating() || p.fatalFailure(now) != nil || (!p.started() && now.Sub(p.created) > startTimeout)
}

// takeOverLeases takes the Leases of managers that have gone, and deletes those that it holds and that no pod names.
// It returns all of the runner's Leases as they now stand.
func (e *Executor) takeOverLeases(ctx context.Context, pods []*podState, ownJobs int, now time.Time) leaseStates {
	all := e.cache.leasesOf(e.owner)
	mayExpire := e.cache.leasesMayExpire()
	// An idle manager goes first, and one that is only starting is idle.
	delay := min(time.Duration(ownJobs)*time.Second, 2*time.Second)
	unheld := map[string]time.Time{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		lease := all[name]
		var err error
		switch {
		case name == e.managerName:
		case lease.holder == e.managerName:
			inUse := slices.ContainsFunc(pods, func(pod *podState) bool { return pod.manager == name })
			if !inUse && now.Sub(lease.renewedAt) > watchLag {
				err = e.cache.client.deleteObject(ctx, deleteLease, name, lease.uid, 0)
			}
		case !all.isAlive(lease.holder, now, mayExpire):
			unheld[name] = firstSeen(e.adoption.unheldSince, name, now)
			if now.Sub(unheld[name]) < delay {
				continue
			}
			err = e.cache.client.setHolder(ctx, name, e.managerName, lease.version)
			if err == nil {
				lease.holder = e.managerName
				all[name] = lease
			}
		}
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			e.log.Warn("Another manager's Lease could not be taken over or removed", "error", err)
		}
	}
	e.adoption.unheldSince = unheld
	return all
}

// adoptPod tracks a pod and reads its job. It returns nil if that must be tried again later, or if the pod has no job, which it then deletes.
func (e *Executor) adoptPod(ctx context.Context, pod *podState) *placement {
	t := e.cache.track(pod.podKey)
	if t == nil {
		return nil
	}
	p, err := e.loadPlacement(ctx, pod)
	if err == nil {
		p.tracker = t
		return p
	}
	deleted := false
	if !isTransient(err) || errors.Is(err, errBadRecord) {
		// Its manager died between its two writes, or it was tampered with. Without the token, nobody can tell GitLab.
		e.log.Warn("Removing a pod whose job has no record", "job", pod.jobID, "pod", pod.name, "error", err)
		err = e.placementOf(pod).deleteObjects(ctx)
		deleted = err == nil
	}
	if err != nil && ctx.Err() == nil {
		e.log.Warn("Job could not be adopted yet", "job", pod.jobID, "error", err)
	}
	e.cache.untrack(pod.podKey, deleted)
	return nil
}

var errBadRecord = errors.New("the job's Secret holds no record")

// placementOf returns a placement with the fields that can be read from the pod alone.
func (e *Executor) placementOf(pod *podState) *placement {
	attempt, _ := strconv.Atoi(pod.name[strings.LastIndexByte(pod.name, '-')+1:])
	return &placement{
		executor:        e,
		secretMayExist:  true,
		waitingSince:    pod.created,
		attempt:         attempt,
		podKey:          pod.podKey,
		uid:             pod.uid,
		perJobNamespace: pod.perJobNamespace,
		cache:           e.cache,
		releaseCache:    func() {},
		client:          e.cache.client.inNamespace(pod.namespace),
	}
}

// loadPlacement reads a pod's job from its Secret.
func (e *Executor) loadPlacement(ctx context.Context, pod *podState) (*placement, error) {
	p := e.placementOf(pod)
	var secret corev1.Secret
	if err := p.client.do(ctx, request{call: getSecret, name: pod.name, into: &secret}); err != nil {
		return nil, err
	}
	record, err := job.DecodeRecord(secret.Data[jobpod.RecordKey])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadRecord, err)
	}
	p.record = record
	if !pod.everStarted && pod.phase == corev1.PodPending {
		// Another release's plan cannot be read, so its job is not placed again.
		if plan, err := job.DecodePlan(bytes.NewReader(secret.Data[jobpod.PlanKey])); err == nil {
			p.plan = plan
			plan.PullSecret = secret.Data[corev1.DockerConfigJsonKey]
		}
	}
	return p, nil
}
