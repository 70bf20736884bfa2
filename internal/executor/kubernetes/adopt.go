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
	// neglect is how long a pod that has no Lease may need a manager before any other steps in.
	neglect = 30 * time.Second
	// watchLag is how far the view of pods may trail the view of Leases.
	watchLag = 3 * time.Second
)

// orphans is an executor's memory between one Adopt and the next.
type orphans struct {
	// vacantSince is when each Lease was first seen without a living holder, and neededSince the same for pods with no Lease.
	vacantSince, neededSince map[string]time.Time

	rescuing sync.WaitGroup
	mu       sync.Mutex
	rescued  map[*placement]time.Time
}

// Adopt implements executor.Executor. Only one goroutine calls it.
func (e *Executor) Adopt(ctx context.Context) []executor.Placement {
	if e.view.stale() != nil {
		return nil
	}
	now := time.Now()
	all, untracked := e.view.podsOf(e.owner)
	held := e.inherit(ctx, all, len(all)-len(untracked), now)

	var (
		mu      sync.Mutex
		adopted = e.claimRescued(all, held, now)
		readers errgroup.Group
		needed  = map[string]time.Time{}
	)
	readers.SetLimit(8)
	for _, pod := range untracked {
		lease, leased := held[pod.manager]
		mine := pod.manager == e.manager || lease.holder == e.manager
		if !mine && !leased && pod.needsManager(e.site.StartTimeout, now) {
			needed[pod.name] = since(e.orphans.neededSince, pod.name, now)
			mine = now.Sub(needed[pod.name]) > neglect
		}
		if !mine {
			continue
		}
		readers.Go(func() error {
			if p := e.adopt(ctx, pod); p != nil {
				mu.Lock()
				defer mu.Unlock()
				adopted = append(adopted, p)
			}
			return nil
		})
	}
	_ = readers.Wait()
	e.orphans.neededSince = needed
	return adopted
}

func since(first map[string]time.Time, name string, now time.Time) time.Time {
	if at, ok := first[name]; ok {
		return at
	}
	return now
}

func (p *podState) needsManager(startTimeout time.Duration, now time.Time) bool {
	return p.over() || p.going() || p.problem(now) != nil || (!p.started() && now.Sub(p.created) > startTimeout)
}

// inherit takes the Leases of managers that have gone, drops those with no pod left, and returns them all as they now stand.
func (e *Executor) inherit(ctx context.Context, pods []*podState, load int, now time.Time) leases {
	all := e.view.leasesOf(e.owner)
	trustSilence := e.view.trustsSilence()
	// An idle manager goes first, and one that is only starting is idle.
	hesitation := min(time.Duration(load)*time.Second, 2*time.Second)
	vacant := map[string]time.Time{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		lease := all[name]
		var err error
		switch {
		case name == e.manager:
		case lease.holder == e.manager:
			if now.Sub(lease.renewed) > watchLag && !slices.ContainsFunc(pods, func(pod *podState) bool { return pod.manager == name }) {
				err = e.view.client.remove(ctx, deleteLease, name, lease.uid, 0)
			}
		case !all.lives(lease.holder, now, trustSilence):
			vacant[name] = since(e.orphans.vacantSince, name, now)
			if now.Sub(vacant[name]) < hesitation {
				break
			}
			err = e.view.client.setHolder(ctx, name, e.manager, lease.version)
			if err == nil {
				lease.holder = e.manager
				all[name] = lease
			}
		}
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			e.log.Warn("Another manager's Lease could not be taken over or removed", "error", err)
		}
	}
	e.orphans.vacantSince = vacant
	return all
}

// adopt returns nil for a pod that is better tried again later, or that has no job.
func (e *Executor) adopt(ctx context.Context, pod *podState) *placement {
	t := e.view.track(pod.podKey)
	if t == nil {
		return nil
	}
	p, err := e.recall(ctx, pod)
	if err == nil {
		p.tracker = t
		return p
	}
	deleted := false
	if !transient(err) || errors.Is(err, errBadRecord) {
		// Its manager died between its two writes, or it was tampered with. Without the token, nobody can tell GitLab.
		e.log.Warn("Removing a pod whose job has no record", "job", pod.jobID, "pod", pod.name, "error", err)
		err = e.placementOf(pod).destroy(ctx)
		deleted = err == nil
	}
	if err != nil && ctx.Err() == nil {
		e.log.Warn("Job could not be adopted yet", "job", pod.jobID, "error", err)
	}
	e.view.untrack(pod.podKey, deleted)
	return nil
}

var errBadRecord = errors.New("the job's Secret holds no record")

// placementOf returns all of a placement that the pod alone tells.
func (e *Executor) placementOf(pod *podState) *placement {
	p := &placement{executor: e, podKey: pod.podKey, uid: pod.uid, ownNamespace: pod.ownNamespace, since: pod.created}
	p.view = e.view
	p.client = e.view.client.in(pod.namespace)
	p.leave = func() {}
	p.attempt, _ = strconv.Atoi(pod.name[strings.LastIndexByte(pod.name, '-')+1:])
	return p
}

// recall reads a job back from its Secret.
func (e *Executor) recall(ctx context.Context, pod *podState) (*placement, error) {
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

// rescue saves the record of another manager's job whose pod is going, since the Secret goes with it.
// That manager may have been killed a moment ago, and nobody would know until its Lease expires.
func (e *Executor) rescue(pod *podState) {
	// Nearly every pod goes because its manager is done with it.
	outcome, _ := pod.agentOutcome()
	now := time.Now()
	if pod.owner != e.owner || outcome.Reported || pod.problem(now) != nil || (!pod.everStarted && now.Sub(pod.created) > e.site.StartTimeout/2) {
		return
	}
	e.orphans.rescuing.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), watchLag)
		defer cancel()
		p, err := e.recall(ctx, pod)
		if err != nil {
			e.log.Debug("The record of another manager's job was not saved", "job", pod.jobID, "error", err)
			return
		}
		last := *pod
		last.gone = true
		last.goneUnseen = true
		p.tracker = &tracker{pod: &last}
		e.orphans.mu.Lock()
		defer e.orphans.mu.Unlock()
		e.orphans.rescued[p] = now
	})
}

// claimRescued returns the rescued jobs whose manager turned out to be dead, and forgets those whose manager did not.
func (e *Executor) claimRescued(pods []*podState, held leases, now time.Time) (claimed []executor.Placement) {
	e.orphans.mu.Lock()
	defer e.orphans.mu.Unlock()
	for p, since := range e.orphans.rescued {
		last := p.tracker.pod
		others := slices.DeleteFunc(slices.Clone(pods), func(pod *podState) bool { return pod.jobID != last.jobID })
		lease, leased := held[last.manager]
		switch {
		case slices.ContainsFunc(others, func(pod *podState) bool { return pod.name != last.name }), // it was placed again
			now.Sub(since) > 2*leaseDuration:
			delete(e.orphans.rescued, p)
		case len(others) == 0 && now.Sub(since) > 2*watchLag && (!leased || lease.holder != last.manager):
			delete(e.orphans.rescued, p)
			claimed = append(claimed, p)
		}
	}
	return claimed
}
