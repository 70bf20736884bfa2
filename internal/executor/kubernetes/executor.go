package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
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

// Executor runs the jobs of one runner entry in one cluster. It implements executor.Executor.
type Executor struct {
	template     *jobpod.Template
	settings     *config.Kubernetes
	executorInfo job.ExecutorInfo
	owner        job.Owner
	labels       entryLabels
	// managerName is the name of this executor's Lease, which its pods have as a label.
	managerName string

	agentImage string
	defaults   defaultsCache

	clusters     *Clusters
	cache        *namespaceCache
	releaseCache func()
	log          *slog.Logger

	// lease is nil without the right to Leases.
	lease    *managerLease
	adoption adoptionState
	// gate is nil if quotas are not checked.
	gate *quotaGate
	// pausePods is nil without an autoscaler policy.
	pausePods *pausePods
	// intakeStopped is true once no more jobs will be asked for.
	intakeStopped atomic.Bool
	// jobsLeftRunning is true once a job was left to another manager. Its pod may be too new to be in the cache.
	jobsLeftRunning atomic.Bool

	mu sync.Mutex
	// blocked holds the jobs whose objects the cluster does not accept for now. No job is asked for meanwhile, since it would only join them.
	blocked map[*placement]error
}

// Open checks that the runner can create pods, and starts its watches, its Lease, its quota gate and its pause pods.
func (c *Clusters) Open(ctx context.Context, settings executor.Settings) (_ *Executor, err error) {
	if settings.AgentImage == "" {
		return nil, errors.New("the kubernetes executor needs agent_image in the config, or BERTH_AGENT_IMAGE")
	}
	e := &Executor{
		settings:    &settings.Runner.Kubernetes,
		owner:       settings.Owner,
		labels:      entryLabels{settings.Runner.Label(), settings.Runner.Cell.Name},
		managerName: "berth-" + string(settings.Owner) + "-" + strings.ToLower(rand.Text()[:10]),
		agentImage:  settings.AgentImage,
		clusters:    c,
		log:         settings.Log,
		blocked:     map[*placement]error{},
	}
	e.adoption.prefetched = map[*placement]time.Time{}
	if e.template, err = jobpod.NewTemplate(settings.Runner, settings.AgentImage); err != nil {
		return nil, err
	}
	e.executorInfo = e.template.ExecutorInfo()
	if e.cache, e.releaseCache, err = c.acquireCache(ctx, addressOf(e.settings)); err != nil {
		return nil, err
	}
	e.cache.client.throttle.setRate(e.settings.APIQPS, e.settings.APIBurst)
	if err := e.checkAccessAndStartLease(ctx); err != nil {
		e.releaseCache()
		return nil, e.cache.client.withLocation(err)
	}
	e.gate, err = e.openQuotaGate(ctx, settings)
	if err == nil {
		e.pausePods, err = e.openPausePods(ctx, settings)
	}
	if err != nil {
		e.Close()
		return nil, e.cache.client.withLocation(err)
	}
	return e, nil
}

// checkAccessAndStartLease checks the rights that the settings add, and creates this manager's Lease if it may have one.
func (e *Executor) checkAccessAndStartLease(ctx context.Context) error {
	denied, err := e.cache.client.checkAccess(ctx, configuredFeatures(e.settings)...)
	if err != nil {
		return err
	}
	if err := denied.fatalError(); err != nil {
		return err
	}
	if !e.cache.allows(featureLeases) {
		return nil
	}
	if e.lease, err = startManagerLease(ctx, e.cache.client, e.owner, e.managerName); err != nil {
		return err
	}
	e.cache.onPodTerminating(e, e.prefetchRecord)
	e.log.Info("Holding a Lease", "cluster", e.cache.client.host, "namespace", e.settings.Namespace, "lease", e.managerName)
	return nil
}

// ExecutorInfo implements executor.Executor.
func (e *Executor) ExecutorInfo() job.ExecutorInfo { return e.executorInfo }

// Ready implements executor.Executor.
func (e *Executor) Ready() error {
	if e.gate != nil {
		return e.gate.ready(e.healthError())
	}
	return e.healthError()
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

// StopIntake implements executor.Executor.
func (e *Executor) StopIntake() {
	e.intakeStopped.Store(true)
	if e.gate != nil {
		e.gate.updateAllocator((*capacity.Allocator).StopReserving)
	}
}

// healthError returns why the cluster should be given no job now, quotas aside, or nil.
func (e *Executor) healthError() error {
	if err := cmp.Or(e.cache.staleError(), e.lease.renewalError()); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, err := range e.blocked {
		return fmt.Errorf("a job is waiting for the cluster to accept its pod: %w", err)
	}
	return nil
}

// setBlocked records why a job's objects are not accepted or, with nil, that this is over.
func (e *Executor) setBlocked(p *placement, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		delete(e.blocked, p)
	} else {
		e.blocked[p] = err
	}
}

// UsedConcurrentIDs implements executor.Executor.
func (e *Executor) UsedConcurrentIDs() []job.ConcurrentIDs {
	pods, _ := e.cache.podsOf(e.owner)
	var usedIDs []job.ConcurrentIDs
	for _, pod := range pods {
		if !pod.ended() {
			usedIDs = append(usedIDs, pod.concurrentIDs)
		}
	}
	return usedIDs
}

// Validate implements executor.Executor.
func (e *Executor) Validate(plan *job.Plan) error {
	if plan.Record.DebugServices && !e.cache.allows(featureServiceLogs) {
		plan.Record.DebugServices = false
		plan.Warnings = append(plan.Warnings, "Ignoring CI_DEBUG_SERVICES: the runner may not read pods' logs")
	}
	return e.template.Validate(plan)
}

// Place implements executor.Executor.
func (e *Executor) Place(ctx context.Context, order executor.Order) (executor.Placement, error) {
	p := &placement{
		executor:     e,
		record:       order.Plan.Record,
		plan:         order.Plan,
		logToJob:     order.Log,
		tryOtherCell: order.Move,
		waitingSince: time.Now(),
		attempt:      order.Try * attemptsPerTry,
	}
	p.resolvePullSecret(ctx)
	p.reservation, _ = order.Reservation.(*reservation)
	err := p.create(ctx)
	p.tryOtherCell = nil
	if err == nil {
		return p, nil
	}
	p.removeAfterFailedCreate(ctx)
	if !p.secretMayExist {
		err = executor.Unstarted(err)
	}
	return nil, err
}

// Close implements executor.Executor.
func (e *Executor) Close() {
	defer e.releaseCache()
	if e.gate != nil {
		e.gate.close()
	}
	if e.pausePods != nil {
		e.pausePods.close()
	}
	if e.lease == nil {
		return
	}
	e.cache.onPodTerminating(e, nil)
	e.adoption.prefetches.Wait()
	e.lease.stop()
	e.releaseLeases()
}
