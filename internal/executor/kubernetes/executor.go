package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// Executor implements executor.Executor.
type Executor struct {
	template *jobpod.Template
	settings *config.Kubernetes
	site     job.Site
	owner    job.Owner
	entry    entry
	manager  string

	agentImage string
	defaults   defaultsCache

	clusters    *Clusters
	view        *view
	releaseView func()
	log         *slog.Logger

	// sign is nil without the right to Leases.
	sign    *signOfLife
	orphans orphans
	// gate is nil where no quota is heeded, and pausePods without a policy.
	gate      *gate
	pausePods *pausePods
	retired   atomic.Bool
	// leftJobs is true once a job was left running. Its pod may be too new to be in the view.
	leftJobs atomic.Bool

	mu sync.Mutex
	// held are the jobs whose pods the cluster is turning away for now. More jobs would only join them.
	held map[*placement]error
}

// Open checks that the runner can create pods, and announces this manager to the others.
func (c *Clusters) Open(ctx context.Context, settings executor.Settings) (_ *Executor, err error) {
	if settings.AgentImage == "" {
		return nil, errors.New("the kubernetes executor needs agent_image in the config, or BERTH_AGENT_IMAGE")
	}
	e := &Executor{
		settings:   &settings.Runner.Kubernetes,
		owner:      settings.Owner,
		entry:      entry{settings.Runner.Label(), settings.Runner.Cell.Name},
		manager:    "berth-" + string(settings.Owner) + "-" + strings.ToLower(rand.Text()[:10]),
		agentImage: settings.AgentImage,
		clusters:   c,
		log:        settings.Log,
		held:       map[*placement]error{},
	}
	e.orphans.rescued = map[*placement]time.Time{}
	if e.template, err = jobpod.NewTemplate(settings.Runner, settings.AgentImage); err != nil {
		return nil, err
	}
	e.site = e.template.Site()
	if e.view, e.releaseView, err = c.view(ctx, addressOf(e.settings)); err != nil {
		return nil, err
	}
	e.view.client.throttle.setRate(e.settings.APIQPS, e.settings.APIBurst)
	if err := e.announce(ctx); err != nil {
		e.releaseView()
		return nil, e.view.client.locate(err)
	}
	e.gate, err = e.openGate(ctx, settings)
	if err == nil {
		e.pausePods, err = e.openPausePods(ctx, settings)
	}
	if err != nil {
		e.Close()
		return nil, e.view.client.locate(err)
	}
	return e, nil
}

func (e *Executor) announce(ctx context.Context) error {
	refused, err := e.view.client.refused(ctx, askedFeatures(e.settings)...)
	err = cmp.Or(err, refused.fatal())
	if err != nil || !e.view.allows(handover) {
		return err
	}
	if e.sign, err = startSignOfLife(ctx, e.view.client, e.owner, e.manager); err != nil {
		return err
	}
	e.view.mourn(e, e.rescue)
	e.log.Info("Holding a Lease", "cluster", e.view.client.host, "namespace", e.settings.Namespace, "lease", e.manager)
	return nil
}

// Site implements executor.Executor.
func (e *Executor) Site() job.Site { return e.site }

// Ready implements executor.Executor.
func (e *Executor) Ready() error {
	if e.gate != nil {
		return e.gate.ready(e.trouble())
	}
	return e.trouble()
}

// Reserve implements executor.Executor.
func (e *Executor) Reserve(ctx context.Context) (executor.Reservation, error) {
	if e.gate == nil {
		return executor.Unlimited{}, nil
	}
	return e.gate.reserve(ctx)
}

// Room implements executor.Executor.
func (e *Executor) Room() executor.Room {
	if e.gate == nil {
		return executor.Room{}
	}
	return e.gate.room()
}

// Retire implements executor.Executor.
func (e *Executor) Retire() {
	e.retired.Store(true)
	if e.gate != nil {
		e.gate.edit((*capacity.Account).Rest)
	}
}

func (e *Executor) trouble() error {
	if err := cmp.Or(e.view.stale(), e.sign.trouble()); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, err := range e.held {
		return fmt.Errorf("a job is waiting for the cluster to accept its pod: %w", err)
	}
	return nil
}

// hold notes why a job's pod is not accepted, or with nil that this is over.
func (e *Executor) hold(p *placement, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		delete(e.held, p)
	} else {
		e.held[p] = err
	}
}

// Seats implements executor.Executor.
func (e *Executor) Seats() []job.Seat {
	pods, _ := e.view.podsOf(e.owner)
	var seats []job.Seat
	for _, pod := range pods {
		if !pod.over() {
			seats = append(seats, pod.seat)
		}
	}
	return seats
}

// Review implements executor.Executor.
func (e *Executor) Review(plan *job.Plan) error {
	if plan.Record.DebugServices && !e.view.allows(serviceLogs) {
		plan.Record.DebugServices = false
		plan.Warnings = append(plan.Warnings, "Ignoring CI_DEBUG_SERVICES: the runner may not read pods' logs")
	}
	return e.template.Review(plan)
}

// Place implements executor.Executor.
func (e *Executor) Place(ctx context.Context, order executor.Order) (executor.Placement, error) {
	p := &placement{
		executor: e,
		record:   order.Plan.Record,
		plan:     order.Plan,
		say:      order.Say,
		move:     order.Move,
		since:    time.Now(),
		attempt:  order.Try * attemptsPerTry,
	}
	p.findLogins(ctx)
	p.room, _ = order.Reservation.(*reservation)
	err := p.create(ctx)
	p.move = nil
	if err == nil {
		return p, nil
	}
	p.abandon(ctx)
	if p.unarmed {
		err = executor.Unstarted(err)
	}
	return nil, err
}

// Close implements executor.Executor.
func (e *Executor) Close() {
	defer e.releaseView()
	if e.gate != nil {
		e.gate.close()
	}
	if e.pausePods != nil {
		e.pausePods.close()
	}
	if e.sign == nil {
		return
	}
	e.view.mourn(e, nil)
	e.orphans.rescuing.Wait()
	e.sign.stop()
	if e.view.stale() != nil {
		e.leftJobs.Store(true) // there is no telling
	}

	ctx, cancel := context.WithTimeout(context.Background(), watchLag)
	defer cancel()
	pods, _ := e.view.podsOf(e.owner)
	held := e.view.leasesOf(e.owner)
	held[e.manager] = leaseState{holder: e.manager}
	for name, lease := range held {
		inUse := e.leftJobs.Load() || slices.ContainsFunc(pods, func(pod *podState) bool { return pod.manager == name && !e.view.removed(pod.podKey) })
		// An inherited Lease is free as soon as its holder's own is.
		if lease.holder != e.manager || (inUse && name != e.manager) {
			continue
		}
		if err := e.view.client.giveUp(ctx, name, inUse); err != nil {
			e.log.Warn("Other managers will take over only when this one's Lease expires", "error", err)
		}
	}
}
