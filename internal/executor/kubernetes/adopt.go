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
	// adoptionDelayWithoutLease is how long a pod that has no Lease may need a manager before any other steps in.
	adoptionDelayWithoutLease = 30 * time.Second
	// watchLag is how far the view of pods may trail the view of Leases.
	watchLag = 3 * time.Second
)

// adoptionState is an executor's memory between one Adopt and the next.
type adoptionState struct {
	// unheldSince is when each Lease was first seen without a living holder, and neededSince the same for pods with no Lease.
	unheldSince, unattendedSince map[string]time.Time

	prefetches sync.WaitGroup
	mu         sync.Mutex
	prefetched map[*placement]time.Time
}

// Adopt implements executor.Executor. Only one goroutine calls it.
func (e *Executor) Adopt(ctx context.Context) []executor.Placement {
	if e.cache.staleError() != nil {
		return nil
	}
	now := time.Now()
	all, untracked := e.cache.podsOf(e.owner)
	held := e.takeOverLeases(ctx, all, len(all)-len(untracked), now)

	var (
		mu         sync.Mutex
		adopted    = e.adoptPrefetched(all, held, now)
		readers    errgroup.Group
		unattended = map[string]time.Time{}
	)
	readers.SetLimit(8)
	for _, pod := range untracked {
		lease, leased := held[pod.manager]
		mine := pod.manager == e.managerName || lease.holder == e.managerName
		if !mine && !leased && pod.needsManager(e.site.StartTimeout, now) {
			unattended[pod.name] = firstSeen(e.adoption.unattendedSince, pod.name, now)
			mine = now.Sub(unattended[pod.name]) > adoptionDelayWithoutLease
		}
		if !mine {
			continue
		}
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
	e.adoption.unattendedSince = unattended
	return adopted
}

func firstSeen(first map[string]time.Time, name string, now time.Time) time.Time {
	if at, ok := first[name]; ok {
		return at
	}
	return now
}

func (p *podState) needsManager(startTimeout time.Duration, now time.Time) bool {
	return p.ended() || p.terminating() || p.fatalFailure(now) != nil || (!p.started() && now.Sub(p.created) > startTimeout)
}

// takeOverLeases takes the Leases of managers that have gone, drops those with no pod left, and returns them all as they now stand.
func (e *Executor) takeOverLeases(ctx context.Context, pods []*podState, load int, now time.Time) leaseStates {
	all := e.cache.leasesOf(e.owner)
	mayExpire := e.cache.leasesMayExpire()
	// An idle manager goes first, and one that is only starting is idle.
	delay := min(time.Duration(load)*time.Second, 2*time.Second)
	unheld := map[string]time.Time{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		lease := all[name]
		var err error
		switch {
		case name == e.managerName:
		case lease.holder == e.managerName:
			if now.Sub(lease.renewedAt) > watchLag && !slices.ContainsFunc(pods, func(pod *podState) bool { return pod.manager == name }) {
				err = e.cache.client.deleteObject(ctx, deleteLease, name, lease.uid, 0)
			}
		case !all.isAlive(lease.holder, now, mayExpire):
			unheld[name] = firstSeen(e.adoption.unheldSince, name, now)
			if now.Sub(unheld[name]) < delay {
				break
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

// adoptPod returns nil for a pod that is better tried again later, or that has no job.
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

// loadPlacement reads a job back from its Secret.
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
		if plan, err := job.DecodePlan(bytes.NewReader(secret.Data[jobpod.PlanKey])); err == nil { // another release's job is not placed again
			p.plan = plan
			plan.PullSecret = secret.Data[corev1.DockerConfigJsonKey]
		}
	}
	return p, nil
}

// prefetchRecord saves the record of another manager's job whose pod is going, since the Secret goes with it.
// That manager may have been killed a moment ago, and nobody would know until its Lease expires.
func (e *Executor) prefetchRecord(pod *podState) {
	// Nearly every pod goes because its manager is done with it.
	outcome, _ := pod.agentOutcome()
	now := time.Now()
	if pod.owner != e.owner || outcome.Reported || pod.fatalFailure(now) != nil || (!pod.everStarted && now.Sub(pod.created) > e.site.StartTimeout/2) {
		return
	}
	e.adoption.prefetches.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), watchLag)
		defer cancel()
		p, err := e.loadPlacement(ctx, pod)
		if err != nil {
			e.log.Debug("The record of another manager's job was not saved", "job", pod.jobID, "error", err)
			return
		}
		last := *pod
		last.deleted = true
		last.deletionMissed = true
		p.tracker = &podTracker{pod: &last}
		e.adoption.mu.Lock()
		defer e.adoption.mu.Unlock()
		e.adoption.prefetched[p] = now
	})
}

// adoptPrefetched returns the rescued jobs whose manager turned out to be dead, and forgets those whose manager did not.
func (e *Executor) adoptPrefetched(pods []*podState, held leaseStates, now time.Time) (claimed []executor.Placement) {
	e.adoption.mu.Lock()
	defer e.adoption.mu.Unlock()
	for p, since := range e.adoption.prefetched {
		last := p.tracker.pod
		others := slices.DeleteFunc(slices.Clone(pods), func(pod *podState) bool { return pod.jobID != last.jobID })
		lease, leased := held[last.manager]
		switch {
		case slices.ContainsFunc(others, func(pod *podState) bool { return pod.name != last.name }), // it was placed again
			now.Sub(since) > 2*leaseDuration:
			delete(e.adoption.prefetched, p)
		case len(others) == 0 && now.Sub(since) > 2*watchLag && (!leased || lease.holder != last.manager):
			delete(e.adoption.prefetched, p)
			claimed = append(claimed, p)
		}
	}
	return claimed
}
