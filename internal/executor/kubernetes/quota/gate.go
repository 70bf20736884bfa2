package quota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

const (
	// recheckInterval is how soon a request that found no room looks for what no watch announces. That makes no call.
	recheckInterval = time.Second
	// dryRunInterval paces dry runs that keep failing.
	dryRunInterval = 4 * time.Second
)

// Gate lets a runner entry ask for a job only when its namespace's quotas have room. Package capacity decides; this does the I/O.
type Gate struct {
	cache       *Cache
	sizes       *ReservationSizer
	managerName string
	entryLabels
	checkInterval time.Duration
	log           *slog.Logger
	metrics       *Metrics
	declines      declineReporter

	stop context.CancelFunc
	loop sync.WaitGroup
	// allocatorChanged wakes releaseLoop.
	allocatorChanged chan struct{}

	// claimMu is held from a decision until its claim is published.
	claimMu sync.Mutex
	// jitterMu is held by the entry's one request that is sleeping in contentionDelay.
	jitterMu sync.Mutex

	mu            sync.Mutex
	allocator     *capacity.Allocator
	conflicts     conflictBackoff
	lastReserveAt time.Time
	// quotasAdded is the cache's count when the pods were last measured.
	quotasAdded int
	// loggedAdvice is the last warning about the reservation's size.
	loggedAdvice string
}

// OpenGate starts the entry's gate, or returns nil if quotas are not to be checked. It fails if the cluster will never accept the entry's pod.
func OpenGate(ctx context.Context, cache *Cache, metrics *Metrics, managerName string, settings executor.Settings) (*Gate, error) {
	table := settings.Runner.Kubernetes.Capacity
	if !table.IsOn() || settings.Runner.Kubernetes.NamespacePerJob {
		return nil, nil
	}
	mayRead, err := cache.StartWatch(ctx)
	if err != nil {
		return nil, err
	}
	if !mayRead && table.IsExplicit() {
		return nil, errors.New("missing RBAC: the manager may not list and watch resourcequotas, which [runners.kubernetes.capacity] needs")
	}
	sizes, err := NewReservationSizer(cache.client, settings.Runner, settings.AgentImage)
	if err != nil { // real jobs may bring the variables that the sample lacks
		settings.Log.Warn("Quotas are not checked, since no pod can be built for a job that sets nothing", "error", err)
		return nil, nil
	}
	if err := sizes.MeasurePods(ctx); err != nil && !kubeapi.MayBeAcceptedLater(err) {
		return nil, fmt.Errorf("a dry run shows that no job's pod could be created: %w", err)
	}
	if !mayRead {
		return nil, nil
	}
	g := &Gate{
		cache:            cache,
		sizes:            sizes,
		managerName:      managerName,
		entryLabels:      labelsOf(settings.Runner),
		checkInterval:    settings.CheckInterval,
		log:              settings.Log,
		metrics:          metrics,
		allocatorChanged: make(chan struct{}, 1),
		quotasAdded:      cache.Snapshot().quotasAdded,
		allocator:        capacity.NewAllocator(managerName, settings.Runner.RequestConcurrency),
	}
	g.declines = declineReporter{log: settings.Log, counter: g.metrics.declinesOf(g.entryLabels)}
	ctx, g.stop = context.WithCancel(context.WithoutCancel(ctx))
	g.loop.Go(func() { g.releaseLoop(ctx) })
	g.metrics.add(g)
	return g, nil
}

// Ready returns why no job should be asked for, or nil, and counts that as a decline. The executor's own healthErr comes first.
func (g *Gate) Ready(healthErr error) error {
	err := cmp.Or(healthErr, g.cache.staleError())
	if err != nil {
		g.declines.record(reasonNotReady, nil)
		return err
	}
	name := g.sizes.settings.Capacity.Quota
	if name == "" {
		return nil
	}
	quotas := g.cache.Snapshot().Quotas
	size, _ := g.sizes.Choose(quotas)
	err = CheckNamedQuota(name, quotas, size.Size)
	if err != nil {
		g.declines.record(reasonQuotaMissing, nil)
	}
	return g.cache.client.WithLocation(err)
}

// CheckNamedQuota fails if the quota that capacity.quota names is missing, or does not apply to a pod of that size.
func CheckNamedQuota(name string, quotas capacity.Quotas, size capacity.Size) error {
	switch {
	case name == "" || slices.ContainsFunc(quotas.LimitsFor(size), func(limit capacity.Limit) bool { return limit.Quota() == name }):
		return nil
	case slices.ContainsFunc(quotas, func(quota capacity.Quota) bool { return quota.Name == name }):
		return fmt.Errorf("the quota %s, which capacity.quota names, limits nothing that a job's pod uses; check its scopes", name)
	}
	return fmt.Errorf("the quota %s, which capacity.quota names, is missing", name)
}

// Reserve holds room for one job request. Its error is an *executor.NoRoomError.
func (g *Gate) Reserve(ctx context.Context) (executor.Reservation, error) {
	if wait := g.contentionDelay(ctx); wait > 0 {
		return nil, &executor.NoRoomError{Retry: wait, Brief: true}
	}
	r := &Reservation{gate: g}
	var size MeasuredSize
	changed, err := g.claimRoom(ctx, r, func(s Snapshot) (claim *capacity.Claim, shortage *capacity.Shortage) {
		size = g.chooseSizeLocked(s)
		r.allocation, claim, shortage = g.allocator.Reserve(s.View, size.Size)
		r.scarce = claim != nil && !claim.Standing()
		return claim, shortage
	})
	if err != nil {
		r.Release()
		brief := g.declines.recordError(err)
		return nil, &executor.NoRoomError{Changed: changed, Retry: recheckInterval, Brief: brief}
	}
	if !size.final {
		// A full quota refuses a dry run, so the moment for one is when room is held.
		defer r.Release()
		r.EvictWarmPods(ctx, g.sizes.usual, func() {})
		return nil, g.measurePods(ctx)
	}
	g.declines.recordRoom()
	return r, nil
}

// measurePods makes the dry runs that the reservation's size still needs. It returns the *executor.NoRoomError that says when to reserve again.
func (g *Gate) measurePods(ctx context.Context) error {
	err := g.sizes.MeasurePods(ctx)
	if size, _ := g.sizes.Choose(g.cache.Snapshot().Quotas); size.final {
		return &executor.NoRoomError{Brief: true}
	}
	if err != nil && !kubeapi.IsQuotaExceeded(err) {
		g.declines.record(reasonRefused, fmt.Errorf("a dry run of a job's pod fails: %w", err))
	}
	return &executor.NoRoomError{Retry: dryRunInterval}
}

// chooseSizeLocked returns the size to reserve. A new quota makes it measure the pods again.
func (g *Gate) chooseSizeLocked(s Snapshot) MeasuredSize {
	g.lastReserveAt = time.Now()
	if s.quotasAdded != g.quotasAdded {
		g.quotasAdded = s.quotasAdded
		g.sizes.reset()
	}
	size, advice := g.sizes.Choose(s.Quotas)
	if size.final && advice != g.loggedAdvice {
		g.loggedAdvice = advice
		if advice != "" {
			g.log.Warn(advice)
		}
	}
	return size
}

// claimDecision asks the allocator for room. It is called with Gate.mu held, and returns no claim if none need be published.
type claimDecision func(Snapshot) (*capacity.Claim, *capacity.Shortage)

// claimRoom decides whether a reservation has room, and publishes the claim for it.
// After an error the reservation has none, and the channel, unless nil, is closed when it is worth trying again.
func (g *Gate) claimRoom(ctx context.Context, r *Reservation, decide claimDecision) (<-chan struct{}, error) {
	g.claimMu.Lock()
	defer g.claimMu.Unlock()
	s := g.cache.Snapshot()
	if s.incomplete != nil {
		return s.changed, s.incomplete
	}
	g.mu.Lock()
	claim, shortage := decide(s)
	g.mu.Unlock()
	if shortage != nil {
		return s.changed, shortage
	}
	defer g.wakeReleaseLoop()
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
	if errors.Is(err, errClaimsConflict) {
		g.conflicts.record(time.Now(), s.managers)
	}
	if _, isShortage := errors.AsType[*capacity.Shortage](err); !isShortage && !errors.Is(err, errClaimsConflict) {
		return nil, err // a cluster that refuses is not asked again at every change
	}
	return s.changed, err
}

// recheckObjectCounts checks a claim against freshly read quotas, if they count objects that no watch shows, such as Secrets.
func (g *Gate) recheckObjectCounts(ctx context.Context, s Snapshot, claim *capacity.Claim) error {
	if claim.Standing() || !s.Quotas.CountObjects(claim.Share.Held...) {
		return nil
	}
	live, err := ReadQuotas(ctx, g.cache.client)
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

// publish writes a claim to the claims Lease, and then tells the allocator.
func (g *Gate) publish(ctx context.Context, s Snapshot, claim *capacity.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, podcache.RenewInterval/2)
	defer cancel()
	if err := g.cache.publishShare(ctx, s, g.managerName, &claim.Share, claim.Fence); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.allocator.MarkPublished(claim)
	return nil
}
