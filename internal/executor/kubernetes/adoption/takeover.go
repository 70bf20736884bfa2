package adoption

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// adoptionDelayWithoutLease is how long a pod whose manager has no Lease may need attention before any manager adopts it.
const adoptionDelayWithoutLease = 30 * time.Second

// Takeover decides which of a runner's jobs this manager adopts, and holds their Leases. It is for one goroutine.
type Takeover struct {
	// JournalNeeds reports whether a Lease may lead to a journal's entries, and so must stay although no pod names it.
	JournalNeeds func(lease string) bool

	cache        *podcache.Cache
	owner        job.Owner
	managerName  string
	startTimeout time.Duration
	log          *slog.Logger

	// unheldSince is when each Lease was first seen without a live holder.
	unheldSince map[string]time.Time
	// unattendedSince is when each pod that has no Lease was first seen to need a manager.
	unattendedSince map[string]time.Time
}

// NewTakeover returns the takeover for one of a runner's managers. The startTimeout is the runner's poll_timeout.
func NewTakeover(cache *podcache.Cache, owner job.Owner, managerName string, startTimeout time.Duration, log *slog.Logger) *Takeover {
	return &Takeover{
		JournalNeeds: func(string) bool { return false },
		cache:        cache,
		owner:        owner,
		managerName:  managerName,
		startTimeout: startTimeout,
		log:          log,
	}
}

// TakeLeases takes the Leases of managers that have gone, and deletes those that it holds and that nothing needs.
// It returns all of the runner's Leases as they now stand.
func (t *Takeover) TakeLeases(ctx context.Context, ownJobs int, now time.Time) podcache.Leases {
	if all, alive := t.cache.LeasesIfAllAlive(t.owner, now); alive {
		t.unheldSince = nil
		return all
	}
	all := t.cache.LeasesOf(t.owner)
	mayExpire := t.cache.LeasesMayExpire()
	// An idle manager goes first, and one that is only starting is idle.
	delay := min(time.Duration(ownJobs)*time.Second, 2*time.Second)
	unheld := map[string]time.Time{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		lease := all[name]
		var err error
		switch {
		case name == t.managerName:
		case lease.Holder == t.managerName:
			inUse := t.JournalNeeds(name) || slices.ContainsFunc(t.cache.PodsOf(t.owner), func(pod *podcache.Pod) bool { return pod.Manager == name })
			if !inUse && now.Sub(lease.RenewedAt) > podcache.WatchLag {
				err = t.cache.Client.DeleteObject(ctx, kubeapi.DeleteLease, name, lease.UID, 0)
			}
		case !all.IsAlive(lease.Holder, now, mayExpire):
			unheld[name] = firstSeen(t.unheldSince, name, now)
			// A holder can renew its own Lease until that is taken, and would then go on with the others that it holds.
			holderMayReturn := lease.Holder != name && lease.Holder != "" && all[lease.Holder].Holder == lease.Holder
			if holderMayReturn || now.Sub(unheld[name]) < delay {
				continue
			}
			err = takeLease(ctx, t.cache.Client, name, t.managerName, lease.Version)
			if err == nil {
				lease.Holder = t.managerName
				all[name] = lease
			}
		}
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			t.log.Warn("Another manager's Lease could not be taken over or removed", "error", err)
		}
	}
	t.unheldSince = unheld
	return all
}

// PodsToAdopt picks the pods whose Lease this manager holds, and those without a Lease that have needed a manager for too long.
func (t *Takeover) PodsToAdopt(untracked []*podcache.Pod, leases podcache.Leases, now time.Time) []*podcache.Pod {
	var picked []*podcache.Pod
	unattended := map[string]time.Time{}
	for _, pod := range untracked {
		lease, hasLease := leases[pod.Manager]
		switch {
		case pod.Manager == t.managerName || lease.Holder == t.managerName:
			picked = append(picked, pod)
		case !hasLease && needsManager(pod, t.startTimeout, now):
			unattended[pod.Name] = firstSeen(t.unattendedSince, pod.Name, now)
			if now.Sub(unattended[pod.Name]) > adoptionDelayWithoutLease {
				picked = append(picked, pod)
			}
		}
	}
	t.unattendedSince = unattended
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
func needsManager(p *podcache.Pod, startTimeout time.Duration, now time.Time) bool {
	return p.Ended() || p.Terminating() || p.FatalFailure(now) != nil || (!p.Started() && now.Sub(p.Created) > startTimeout)
}

// ReleaseLeases stops renewing this manager's own Lease and gives it up. It deletes those that it has taken over and that nothing needs.
// One that is still needed takes no write: it is free as soon as its holder's own Lease is.
// With jobsLeftRunning all count as needed, since such a job's pod may be too new to be in the cache.
func (t *Takeover) ReleaseLeases(own *ManagerLease, jobsLeftRunning bool) {
	ctx, cancel := context.WithTimeout(context.Background(), podcache.WatchLag)
	defer cancel()
	err := own.Confirm(ctx)
	own.Stop()
	if err == nil {
		err = t.releaseHeldLeases(ctx, jobsLeftRunning)
	}
	if err != nil && !errors.Is(err, journal.ErrTakenOver) {
		t.log.Warn("Other managers will take over only when this one's Lease expires", "error", err)
	}
}

func (t *Takeover) releaseHeldLeases(ctx context.Context, jobsLeftRunning bool) (err error) {
	podsUnknown := jobsLeftRunning || t.cache.StaleError() != nil
	pods := t.cache.PodsOf(t.owner)
	leases := t.cache.LeasesOf(t.owner)
	leases[t.managerName] = podcache.Lease{Holder: t.managerName}
	for name, lease := range leases {
		if lease.Holder != t.managerName {
			continue
		}
		inUse := podsUnknown || t.JournalNeeds(name) || slices.ContainsFunc(pods, func(pod *podcache.Pod) bool {
			return pod.Manager == name && !t.cache.IsRemoved(pod.Key)
		})
		if !inUse || name == t.managerName {
			err = errors.Join(err, releaseLease(ctx, t.cache.Client, name, inUse))
		}
	}
	return err
}

// releaseLease clears the holder of a Lease that is in use, so that another manager takes it at once, and deletes any other.
func releaseLease(ctx context.Context, c *kubeapi.Client, name string, inUse bool) error {
	err := backoff.Retry(ctx, kubeapi.IsTransient, func() error {
		if inUse {
			return replaceHolder(ctx, c, name, "")
		}
		return c.DeleteObject(ctx, kubeapi.DeleteLease, name, "", 0)
	})
	if apierrors.IsInvalid(err) { // an earlier try, whose reply was lost
		return nil
	}
	return err
}
