package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
)

const (
	// recheckInterval is for what no watch announces, such as the expiry of a dead manager's claims. A review makes no call by itself.
	recheckInterval = time.Second
	// dryRunInterval paces dry runs that keep failing.
	dryRunInterval = 4 * time.Second
)

// quotaGate lets a runner entry ask for a job only when its namespace's quotas have room. Package capacity decides; this does the I/O.
type quotaGate struct {
	cache       *namespaceCache
	sizes       *reservationSize
	managerName string
	entryLabels
	checkInterval time.Duration
	log           *slog.Logger
	metrics       *capacityMetrics
	declines      declineReporter

	stop             context.CancelFunc
	loop             sync.WaitGroup
	allocatorChanged chan struct{}

	// claimMu is held from a decision until its claim is published.
	claimMu sync.Mutex
	// jitterMu is held by the one request that is about to race other managers.
	jitterMu sync.Mutex

	mu            sync.Mutex
	allocator     *capacity.Allocator
	lastReserveAt time.Time
	quotasAdded   int
	loggedAdvice  string
}

// openQuotaGate returns nil for an entry that heeds no quota. It fails for one whose pod the cluster will never accept.
func (e *Executor) openQuotaGate(ctx context.Context, settings executor.Settings) (*quotaGate, error) {
	table := e.settings.Capacity
	if !table.IsOn() || e.settings.NamespacePerJob {
		return nil, nil
	}
	mayRead, err := e.cache.startQuotaWatch(ctx)
	if err != nil {
		return nil, err
	}
	if !mayRead && table.IsAskedFor() {
		return nil, errors.New("missing RBAC: the manager may not list and watch resourcequotas, which [runners.kubernetes.capacity] needs")
	}
	sizes, err := newReservationSize(e.cache.client, settings.Runner, settings.AgentImage)
	if err != nil { // real jobs may bring the variables that the sample lacks
		e.log.Warn("Quotas are not heeded, since no pod can be built for a job that sets nothing", "error", err)
		return nil, nil
	}
	if err := sizes.measurePods(ctx); err != nil && !mayBeAcceptedLater(err) {
		return nil, fmt.Errorf("a dry run shows that no job's pod could be created: %w", err)
	}
	if !mayRead {
		return nil, nil
	}
	g := &quotaGate{
		cache:            e.cache,
		sizes:            sizes,
		managerName:      e.managerName,
		entryLabels:      e.labels,
		checkInterval:    settings.CheckInterval,
		log:              e.log,
		metrics:          e.clusters.capacityMetrics,
		allocatorChanged: make(chan struct{}, 1),
		quotasAdded:      e.cache.quotaSnapshot().quotasAdded,
		allocator:        capacity.NewAccount(e.managerName, settings.Runner.RequestConcurrency),
	}
	g.declines = declineReporter{log: e.log, counter: g.metrics.declinesOf(g.entryLabels)}
	ctx, g.stop = context.WithCancel(context.WithoutCancel(ctx))
	g.loop.Go(func() { g.releaseLoop(ctx) })
	g.metrics.add(g)
	return g, nil
}

// ready returns why the quotas cannot be relied on, or nil.
func (g *quotaGate) ready(err error) error {
	err = cmp.Or(err, g.cache.quotas.staleError())
	if err != nil {
		g.declines.record(reasonNotReady, nil)
		return err
	}
	name := g.sizes.settings.Capacity.Quota
	if name == "" {
		return nil
	}
	quotas := g.cache.quotaSnapshot().Quotas
	size, _ := g.sizes.choose(quotas)
	err = checkNamedQuota(name, quotas, size.Size)
	if err != nil {
		g.declines.record(reasonQuotaMissing, nil)
	}
	return g.cache.client.withLocation(err)
}

func (g *quotaGate) room() (room executor.Room) {
	s := g.cache.quotaSnapshot()
	reserved, _ := g.sizes.choose(s.Quotas)
	if usage := s.Usage(reserved.Size, g.sizes.estimate(g.sizes.usual).Size); len(usage) > 0 {
		room.Jobs = &usage[0].Fit
		room.Bound = "the quota has no room for another job"
		room.Quotas = formatQuotas(usage)
	}
	if reason := g.declines.current(); reason == reasonRefused || reason == capacity.TooLarge {
		room.Broken = "the cluster would not accept a job's pod (" + string(reason) + "); the manager's log says why"
	}
	return room
}

func checkNamedQuota(name string, quotas capacity.Quotas, size capacity.Size) error {
	switch {
	case name == "" || slices.ContainsFunc(quotas.LimitsFor(size), func(limit capacity.Limit) bool { return limit.Quota() == name }):
		return nil
	case slices.ContainsFunc(quotas, func(quota capacity.Quota) bool { return quota.Name == name }):
		return fmt.Errorf("the quota %s, which capacity.quota names, limits nothing that a job's pod uses; check its scopes", name)
	}
	return fmt.Errorf("the quota %s, which capacity.quota names, is missing", name)
}

// reserve holds room for one job request. Its error is an *executor.NoRoomError.
func (g *quotaGate) reserve(ctx context.Context) (executor.Reservation, error) {
	if wait := g.contentionDelay(ctx); wait > 0 {
		return nil, &executor.NoRoomError{Retry: wait, Brief: true}
	}
	r := &reservation{gate: g}
	var size measurement
	changed, err := g.claimRoom(ctx, r, func(s quotaSnapshot) (claim *capacity.Claim, shortage *capacity.Shortage) {
		size = g.chooseSizeLocked(s)
		r.allocation, claim, shortage = g.allocator.Reserve(s.View, size.Size)
		r.scarce = claim != nil && !claim.Standing()
		return claim, shortage
	})
	if err != nil {
		r.Release()
		return nil, &executor.NoRoomError{Changed: changed, Retry: recheckInterval, Brief: g.declines.recordError(err)}
	}
	if !size.final {
		// A full quota refuses a dry run, so the moment for one is when room is held.
		defer r.Release()
		return nil, g.measurePods(ctx)
	}
	g.declines.recordRoom()
	return r, nil
}

func (g *quotaGate) measurePods(ctx context.Context) error {
	err := g.sizes.measurePods(ctx)
	if size, _ := g.sizes.choose(g.cache.quotaSnapshot().Quotas); size.final {
		return &executor.NoRoomError{Brief: true}
	}
	if err != nil && !isQuotaExceeded(err) {
		g.declines.record(reasonRefused, fmt.Errorf("a dry run of a job's pod fails: %w", err))
	}
	return &executor.NoRoomError{Retry: dryRunInterval}
}

// contentionDelay keeps scarce room from costing every manager a write. It returns how long a request of this runner,
// which has just found no job, has answered for all others. Or it hesitates, so that the first claim is seen before the others are sent.
func (g *quotaGate) contentionDelay(ctx context.Context) time.Duration {
	s := g.cache.quotaSnapshot()
	g.mu.Lock()
	scarce := g.allocator.Scarce(s.View)
	g.mu.Unlock()
	if !scarce || len(s.Shares) < 2 {
		return 0
	}
	if room := g.room(); room.Jobs != nil && *room.Jobs == 0 { // there is nothing to race for, and other cells may be waiting
		return 0
	}
	longest := min(time.Duration(len(s.Shares))*20*time.Millisecond, 300*time.Millisecond)
	if !g.jitterMu.TryLock() { // an entry's requests wake together, and would all be sent before the first is answered
		return 2 * longest
	}
	defer g.jitterMu.Unlock()
	backoff.Sleep(ctx, rand.N(longest))
	peers := g.managerName[:strings.LastIndexByte(g.managerName, '-')+1]
	for manager, at := range g.cache.quotaSnapshot().claims.emptyPollAt {
		if left := g.checkInterval - time.Since(at); left > 0 && strings.HasPrefix(manager, peers) {
			return left + rand.N(g.checkInterval/3+1)
		}
	}
	return 0
}

// chooseSizeLocked returns the size to reserve. It needs g.mu.
func (g *quotaGate) chooseSizeLocked(s quotaSnapshot) measurement {
	g.lastReserveAt = time.Now()
	if s.quotasAdded != g.quotasAdded {
		g.quotasAdded = s.quotasAdded
		g.sizes.reset()
	}
	size, advice := g.sizes.choose(s.Quotas)
	if size.final && advice != g.loggedAdvice {
		g.loggedAdvice = advice
		if advice != "" {
			g.log.Warn(advice)
		}
	}
	return size
}

// claimRoom makes a decision about a reservation, and publishes its claim. After an error, the reservation has no room,
// and the channel is closed when it is worth trying again.
func (g *quotaGate) claimRoom(ctx context.Context, r *reservation, decide func(quotaSnapshot) (*capacity.Claim, *capacity.Shortage)) (<-chan struct{}, error) {
	g.claimMu.Lock()
	defer g.claimMu.Unlock()
	s := g.cache.quotaSnapshot()
	if s.incomplete != nil {
		return s.changed, s.incomplete
	}
	g.mu.Lock()
	claim, shortage := decide(s)
	g.mu.Unlock()
	if shortage != nil {
		return s.changed, shortage
	}
	if claim == nil {
		return nil, nil
	}
	err := g.recheckObjectCounts(ctx, s, claim)
	if err == nil {
		err = g.publish(ctx, s, claim)
	}
	if err == nil {
		return nil, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.allocator.Revoke(r.allocation)
	if _, shortage := errors.AsType[*capacity.Shortage](err); !shortage && !errors.Is(err, errClaimsConflict) {
		return nil, err // a cluster that refuses is not asked again at every change
	}
	return s.changed, err
}

// recheckObjectCounts reads the quotas afresh if they count objects that no watch shows, such as Secrets.
func (g *quotaGate) recheckObjectCounts(ctx context.Context, s quotaSnapshot, claim *capacity.Claim) error {
	if claim.Standing() || !s.Quotas.CountObjects(claim.Share.Held...) {
		return nil
	}
	live, err := g.cache.client.readQuotas(ctx)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if shortage := g.allocator.Confirm(s.View, claim, live); shortage != nil {
		return shortage
	}
	return nil
}

func (c *client) readQuotas(ctx context.Context) (capacity.Quotas, error) {
	var list corev1.ResourceQuotaList
	if err := c.do(ctx, request{call: listQuotas, options: &metav1.ListOptions{}, into: &list}); err != nil {
		return nil, err
	}
	objects, err := meta.ExtractList(&list)
	return quotasOf(objects), err
}

func (g *quotaGate) publish(ctx context.Context, s quotaSnapshot, claim *capacity.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, renewInterval/2)
	defer cancel()
	if err := g.cache.publishShare(ctx, s, g.managerName, &claim.Share, claim.Fence); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.allocator.MarkPublished(claim)
	return nil
}

// updateAllocator changes the account, and has the published share follow.
func (g *quotaGate) updateAllocator(change func(*capacity.Allocator)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(g.allocator)
	select {
	case g.allocatorChanged <- struct{}{}:
	default:
	}
}

// releaseLoop gives back the room that is no longer needed, until ctx ends.
func (g *quotaGate) releaseLoop(ctx context.Context) {
	var (
		retries backoff.Backoff
		lag     lagMeter
	)
	recheck := time.NewTicker(recheckInterval)
	defer recheck.Stop()
	for {
		s, err := g.releaseUnused(ctx)
		g.declines.logRecovery()
		if len(s.Quotas) > 0 {
			lag.observe(g.metrics.lag, s.Lags(g.sizes.estimate(g.sizes.usual).Size))
		}
		if err == nil {
			retries = backoff.Backoff{}
		} else if !errors.Is(err, errClaimsConflict) {
			if !backoff.Sleep(ctx, retries.Next(err)) {
				return
			}
			g.log.Debug("Room could not be given back yet", "error", err)
			continue
		}
		select {
		case <-s.changed:
		case <-g.allocatorChanged:
		case <-recheck.C:
		case <-ctx.Done():
			return
		}
	}
}

func (g *quotaGate) releaseUnused(ctx context.Context) (quotaSnapshot, error) {
	g.claimMu.Lock()
	defer g.claimMu.Unlock()
	s := g.cache.quotaSnapshot()
	g.mu.Lock()
	claim := g.allocator.Reconcile(s.View)
	g.mu.Unlock()
	if claim == nil {
		return s, nil
	}
	return s, g.publish(ctx, s, claim)
}

// close takes the entry's share away, so that the others need not wait for it to expire.
func (g *quotaGate) close() {
	g.metrics.remove(g)
	g.stop()
	g.loop.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), watchLag)
	defer cancel()
	err := backoff.Retry(ctx, isTransient, func() error {
		s := g.cache.quotaSnapshot()
		if _, listed := s.claims.shares[g.managerName]; !listed {
			return nil
		}
		g.mu.Lock()
		fence := g.allocator.Fence()
		g.mu.Unlock()
		return g.cache.publishShare(ctx, s, g.managerName, nil, fence)
	})
	if err != nil {
		g.log.Warn("This manager's claims on quota stay until its Lease is gone", "error", err)
	}
}
