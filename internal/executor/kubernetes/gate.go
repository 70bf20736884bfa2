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
	// reviewInterval is for what no watch announces, such as the expiry of a dead manager's claims. A review makes no call by itself.
	reviewInterval = time.Second
	// dryRunInterval paces dry runs that keep failing.
	dryRunInterval = 4 * time.Second
)

// gate lets a runner entry ask for a job only when its namespace's quotas have room. Package capacity decides; this does the I/O.
type gate struct {
	view    *view
	unit    *unit
	manager string
	entry
	interval time.Duration
	log      *slog.Logger
	metrics  *capacityMetrics
	declines declines

	stop    context.CancelFunc
	tending sync.WaitGroup
	untidy  chan struct{}

	// turn is held from a decision until its claim is published.
	turn sync.Mutex
	// hesitating is held by the one request that is about to race other managers.
	hesitating sync.Mutex

	mu        sync.Mutex
	account   *capacity.Account
	askedAt   time.Time
	additions int
	advice    string
}

// openGate returns nil for an entry that heeds no quota. It fails for one whose pod the cluster will never accept.
func (e *Executor) openGate(ctx context.Context, settings executor.Settings) (*gate, error) {
	table := e.settings.Capacity
	if !table.IsOn() || e.settings.NamespacePerJob {
		return nil, nil
	}
	mayRead, err := e.view.openBooks(ctx)
	if err != nil {
		return nil, err
	}
	if !mayRead && table.IsAskedFor() {
		return nil, errors.New("missing RBAC: the manager may not list and watch resourcequotas, which [runners.kubernetes.capacity] needs")
	}
	unit, err := newUnit(e.view.client, settings.Runner, settings.AgentImage)
	if err != nil { // real jobs may bring the variables that the sample lacks
		e.log.Warn("Quotas are not heeded, since no pod can be built for a job that sets nothing", "error", err)
		return nil, nil
	}
	if err := unit.calibrate(ctx); err != nil && !mayBeAcceptedLater(err) {
		return nil, fmt.Errorf("a dry run shows that no job's pod could be created: %w", err)
	}
	if !mayRead {
		return nil, nil
	}
	g := &gate{
		view:      e.view,
		unit:      unit,
		manager:   e.manager,
		entry:     e.entry,
		interval:  settings.CheckInterval,
		log:       e.log,
		metrics:   e.clusters.capacity,
		untidy:    make(chan struct{}, 1),
		additions: e.view.statement().additions,
		account:   capacity.NewAccount(e.manager, settings.Runner.RequestConcurrency),
	}
	g.declines = declines{log: e.log, counter: g.metrics.declinesOf(g.entry)}
	ctx, g.stop = context.WithCancel(context.WithoutCancel(ctx))
	g.tending.Go(func() { g.tend(ctx) })
	g.metrics.add(g)
	return g, nil
}

// ready returns why the quotas cannot be relied on, or nil.
func (g *gate) ready(trouble error) error {
	trouble = cmp.Or(trouble, g.view.books.stale())
	if trouble != nil {
		g.declines.note(reasonNotReady, nil)
		return trouble
	}
	name := g.unit.settings.Capacity.Quota
	if name == "" {
		return nil
	}
	quotas := g.view.statement().Quotas
	size, _ := g.unit.reservation(quotas)
	trouble = checkNamedQuota(name, quotas, size.Size)
	if trouble != nil {
		g.declines.note(reasonQuotaMissing, nil)
	}
	return g.view.client.locate(trouble)
}

func (g *gate) room() (room executor.Room) {
	s := g.view.statement()
	reserved, _ := g.unit.reservation(s.Quotas)
	if usage := s.Usage(reserved.Size, g.unit.estimate(g.unit.usual).Size); len(usage) > 0 {
		room.Jobs = &usage[0].Fit
		room.Bound = "the quota has no room for another job"
		room.Quotas = quotaFigures(usage)
	}
	if reason := g.declines.current(); reason == reasonRefused || reason == capacity.TooLarge {
		room.Broken = "the cluster would not accept a job's pod (" + string(reason) + "); the manager's log says why"
	}
	return room
}

func checkNamedQuota(name string, quotas capacity.Quotas, size capacity.Size) error {
	switch {
	case name == "" || slices.ContainsFunc(quotas.Limiting(size), func(limit capacity.Limit) bool { return limit.Quota() == name }):
		return nil
	case slices.ContainsFunc(quotas, func(quota capacity.Quota) bool { return quota.Name == name }):
		return fmt.Errorf("the quota %s, which capacity.quota names, limits nothing that a job's pod uses; check its scopes", name)
	}
	return fmt.Errorf("the quota %s, which capacity.quota names, is missing", name)
}

// reserve holds room for one job request. Its error is an *executor.NoRoomError.
func (g *gate) reserve(ctx context.Context) (executor.Reservation, error) {
	if wait := g.giveWay(ctx); wait > 0 {
		return nil, &executor.NoRoomError{Retry: wait, Brief: true}
	}
	r := &reservation{gate: g}
	var size measurement
	changed, err := g.transact(ctx, r, func(s statement) (claim *capacity.Claim, short *capacity.Shortage) {
		size = g.choose(s)
		r.hold, claim, short = g.account.Reserve(s.View, size.Size)
		r.scarce = claim != nil && !claim.Standing()
		return claim, short
	})
	if err != nil {
		r.Release()
		return nil, &executor.NoRoomError{Changed: changed, Retry: reviewInterval, Brief: g.declines.noteError(err)}
	}
	if !size.final {
		// A full quota refuses a dry run, so the moment for one is when room is held.
		defer r.Release()
		return nil, g.calibrate(ctx)
	}
	g.declines.relieve()
	return r, nil
}

func (g *gate) calibrate(ctx context.Context) error {
	err := g.unit.calibrate(ctx)
	if size, _ := g.unit.reservation(g.view.statement().Quotas); size.final {
		return &executor.NoRoomError{Brief: true}
	}
	if err != nil && !quotaIsFull(err) {
		g.declines.note(reasonRefused, fmt.Errorf("a dry run of a job's pod fails: %w", err))
	}
	return &executor.NoRoomError{Retry: dryRunInterval}
}

// giveWay keeps scarce room from costing every manager a write. It returns how long a request of this runner,
// which has just found no job, has answered for all others. Or it hesitates, so that the first claim is seen before the others are sent.
func (g *gate) giveWay(ctx context.Context) time.Duration {
	s := g.view.statement()
	g.mu.Lock()
	scarce := g.account.Scarce(s.View)
	g.mu.Unlock()
	if !scarce || len(s.Shares) < 2 {
		return 0
	}
	if room := g.room(); room.Jobs != nil && *room.Jobs == 0 { // there is nothing to race for, and other cells may be waiting
		return 0
	}
	longest := min(time.Duration(len(s.Shares))*20*time.Millisecond, 300*time.Millisecond)
	if !g.hesitating.TryLock() { // an entry's requests wake together, and would all be sent before the first is answered
		return 2 * longest
	}
	defer g.hesitating.Unlock()
	backoff.Sleep(ctx, rand.N(longest))
	peers := g.manager[:strings.LastIndexByte(g.manager, '-')+1]
	for manager, at := range g.view.statement().ledger.idleAt {
		if left := g.interval - time.Since(at); left > 0 && strings.HasPrefix(manager, peers) {
			return left + rand.N(g.interval/3+1)
		}
	}
	return 0
}

// choose returns the size to reserve. It needs g.mu.
func (g *gate) choose(s statement) measurement {
	g.askedAt = time.Now()
	if s.additions != g.additions {
		g.additions = s.additions
		g.unit.forget()
	}
	size, advice := g.unit.reservation(s.Quotas)
	if size.final && advice != g.advice {
		g.advice = advice
		if advice != "" {
			g.log.Warn(advice)
		}
	}
	return size
}

// transact makes a decision about a reservation, and publishes its claim. After an error, the reservation has no room,
// and the channel is closed when it is worth trying again.
func (g *gate) transact(ctx context.Context, r *reservation, decide func(statement) (*capacity.Claim, *capacity.Shortage)) (<-chan struct{}, error) {
	g.turn.Lock()
	defer g.turn.Unlock()
	s := g.view.statement()
	if s.incomplete != nil {
		return s.changed, s.incomplete
	}
	g.mu.Lock()
	claim, short := decide(s)
	g.mu.Unlock()
	if short != nil {
		return s.changed, short
	}
	if claim == nil {
		return nil, nil
	}
	err := g.confirm(ctx, s, claim)
	if err == nil {
		err = g.publish(ctx, s, claim)
	}
	if err == nil {
		return nil, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.account.Withdraw(r.hold)
	if _, short := errors.AsType[*capacity.Shortage](err); !short && !errors.Is(err, errOvertaken) {
		return nil, err // a cluster that refuses is not asked again at every change
	}
	return s.changed, err
}

// confirm reads the quotas afresh if they count objects that no watch shows, such as Secrets.
func (g *gate) confirm(ctx context.Context, s statement, claim *capacity.Claim) error {
	if claim.Standing() || !s.Quotas.CountObjects(claim.Share.Held...) {
		return nil
	}
	live, err := g.view.client.readQuotas(ctx)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if short := g.account.Confirm(s.View, claim, live); short != nil {
		return short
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

func (g *gate) publish(ctx context.Context, s statement, claim *capacity.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, renewInterval/2)
	defer cancel()
	if err := g.view.publish(ctx, s, g.manager, &claim.Share, claim.Fence); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.account.Published(claim)
	return nil
}

// edit changes the account, and has the published share follow.
func (g *gate) edit(change func(*capacity.Account)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(g.account)
	select {
	case g.untidy <- struct{}{}:
	default:
	}
}

// tend gives back the room that is no longer needed, until ctx ends.
func (g *gate) tend(ctx context.Context) {
	var (
		pace backoff.Backoff
		lag  lagMeter
	)
	review := time.NewTicker(reviewInterval)
	defer review.Stop()
	for {
		s, err := g.tidy(ctx)
		g.declines.review()
		if len(s.Quotas) > 0 {
			lag.observe(g.metrics.lag, s.Lags(g.unit.estimate(g.unit.usual).Size))
		}
		if err == nil {
			pace = backoff.Backoff{}
		} else if !errors.Is(err, errOvertaken) {
			if !backoff.Sleep(ctx, pace.Next(err)) {
				return
			}
			g.log.Debug("Room could not be given back yet", "error", err)
			continue
		}
		select {
		case <-s.changed:
		case <-g.untidy:
		case <-review.C:
		case <-ctx.Done():
			return
		}
	}
}

func (g *gate) tidy(ctx context.Context) (statement, error) {
	g.turn.Lock()
	defer g.turn.Unlock()
	s := g.view.statement()
	g.mu.Lock()
	claim := g.account.Tidy(s.View)
	g.mu.Unlock()
	if claim == nil {
		return s, nil
	}
	return s, g.publish(ctx, s, claim)
}

// close takes the entry's share away, so that the others need not wait for it to expire.
func (g *gate) close() {
	g.metrics.remove(g)
	g.stop()
	g.tending.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), watchLag)
	defer cancel()
	err := backoff.Retry(ctx, transient, func() error {
		s := g.view.statement()
		if _, listed := s.ledger.shares[g.manager]; !listed {
			return nil
		}
		g.mu.Lock()
		fence := g.account.Fence()
		g.mu.Unlock()
		return g.view.publish(ctx, s, g.manager, nil, fence)
	})
	if err != nil {
		g.log.Warn("This manager's claims on quota stay until its Lease is gone", "error", err)
	}
}
