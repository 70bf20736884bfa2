package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/adoption"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/pausepods"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/executor/kubernetes/secretjournal"
	"github.com/berth-ci/berth/internal/executor/kubernetes/sizehistory"
	"github.com/berth-ci/berth/internal/executor/kubernetes/warmpods"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/jobstop"
)

// Executor runs the jobs of one runner entry in one cluster. It implements executor.Executor.
type Executor struct {
	template     *jobpod.Template
	runner       *config.Runner
	settings     *config.Kubernetes
	executorInfo planner.ExecutorInfo
	owner        job.Owner
	// managerName is the name of this executor's Lease, which its pods have as a label.
	managerName string

	agentImage string
	defaults   defaultsCache

	clusters     *Clusters
	cache        *podcache.Cache
	releaseCache func()
	log          *slog.Logger

	// lease is nil without the right to Leases.
	lease      *adoption.ManagerLease
	takeover   *adoption.Takeover
	prefetched prefetchedJobs
	adopted    adoptedJobs
	// keptNamespaces has the kept pods whose namespace must go with them.
	keptNamespaces keptNamespaces
	// journal is nil without a Lease, or without the right to update Secrets.
	journal *secretjournal.Journal
	// gate is nil if quotas are not checked.
	gate *quota.Gate
	// pausePods is nil without an autoscaler policy.
	pausePods *pausepods.Controller
	// warmPods is nil if none are kept, and sizes if requests are not sized.
	warmPods *warmpods.Pool
	sizes    *sizehistory.Store
	// denied holds the rights that are missing for what the settings add.
	denied  kubeapi.DeniedCalls
	backlog createBacklog
	// jobsLeftRunning is true once a job was left to another manager. Its pod may be too new to be in the cache.
	jobsLeftRunning atomic.Bool

	mu sync.Mutex
	// blocked holds the jobs whose objects the cluster does not accept for now. No job is asked for meanwhile, since it would only join them.
	blocked map[*placement]error
}

// Open checks that the runner can create pods, and starts its watches, its Lease, its quota gate and all that the settings add.
func (c *Clusters) Open(ctx context.Context, settings executor.Settings) (_ *Executor, err error) {
	if settings.AgentImage == "" {
		return nil, errors.New("the kubernetes executor needs agent_image in the config, or BERTH_AGENT_IMAGE")
	}
	e := &Executor{
		runner:      settings.Runner,
		settings:    &settings.Runner.Kubernetes,
		owner:       settings.Owner,
		managerName: newManagerName(settings.Owner),
		agentImage:  settings.AgentImage,
		clusters:    c,
		log:         settings.Log,
		blocked:     map[*placement]error{},
	}
	e.prefetched.jobs = map[*placement]prefetchedPod{}
	if e.template, err = jobpod.NewTemplate(settings.Runner, settings.AgentImage); err != nil {
		return nil, err
	}
	e.executorInfo = e.template.ExecutorInfo()
	shared, release, err := c.acquireCache(ctx, kubeapi.AddressOf(e.settings))
	if err != nil {
		return nil, err
	}
	e.cache = shared.pods
	e.releaseCache = release
	e.takeover = adoption.NewTakeover(e.cache, e.owner, e.managerName, e.executorInfo.StartTimeout, e.log)
	e.cache.Client.SetRate(e.settings.APIQPS, e.settings.APIBurst)
	if err := e.checkAccessAndStartLease(ctx); err != nil {
		e.releaseCache()
		return nil, e.cache.Client.WithLocation(err)
	}
	e.openJournal(shared.quotas)
	if err := e.startFeatures(ctx, settings, shared.quotas); err != nil {
		e.Close()
		return nil, e.cache.Client.WithLocation(err)
	}
	return e, nil
}

// startFeatures starts the quota gate, the pause pods, sizing and the warm pods, as far as the settings have them.
func (e *Executor) startFeatures(ctx context.Context, settings executor.Settings, quotas *quota.Cache) (err error) {
	if e.gate, err = quota.OpenGate(ctx, quotas, e.clusters.capacityMetrics, e.managerName, settings); err != nil {
		return err
	}
	e.pausePods, err = pausepods.Start(ctx, settings, pausepods.Options{
		Pods:        e.cache,
		Quotas:      quotas,
		Lease:       e.lease,
		ManagerName: e.managerName,
	})
	if err != nil {
		return err
	}
	if err := e.startSizing(ctx); err != nil {
		return err
	}
	return e.startWarmPods(ctx, settings)
}

// checkAccessAndStartLease checks the rights that the settings add, and creates this manager's Lease if it may have one.
func (e *Executor) checkAccessAndStartLease(ctx context.Context) (err error) {
	if e.denied, err = e.cache.Client.CheckAccess(ctx, kubeapi.ConfiguredFeatures(e.settings)...); err != nil {
		return err
	}
	if err := e.denied.FatalError(); err != nil {
		return err
	}
	e.warnIfExecIsDenied()
	if !e.cache.Allows(kubeapi.FeatureLeases) {
		return nil
	}
	if e.lease, err = adoption.StartLease(ctx, e.cache, e.owner, e.managerName); err != nil {
		return err
	}
	e.cache.OnPodTerminating(e.managerName, e.prefetchRecord)
	e.log.Info("Holding a Lease", "cluster", e.cache.Client.Host, "namespace", e.settings.Namespace, "lease", e.managerName)
	return nil
}

// openJournal opens the journal, if the manager has the rights for one.
func (e *Executor) openJournal(quotas *quota.Cache) {
	if e.lease == nil || !e.cache.Allows(kubeapi.FeatureJournal) {
		return
	}
	e.journal = secretjournal.Open(secretjournal.Options{
		Cache:    e.cache,
		Owner:    e.owner,
		Lease:    e.lease,
		HasQuota: func() bool { return quotas.Snapshot().Quotas.HaveSecrets(2) },
		Log:      e.log,
	})
	e.takeover.JournalNeeds = e.journal.NeedsLease
}

// ExecutorInfo implements executor.Executor.
func (e *Executor) ExecutorInfo() planner.ExecutorInfo { return e.executorInfo }

// Ready implements executor.Executor.
func (e *Executor) Ready() error {
	if e.gate != nil {
		return e.gate.Ready(e.healthError())
	}
	return e.healthError()
}

// Reserve implements executor.Executor.
func (e *Executor) Reserve(ctx context.Context) (executor.Reservation, error) {
	if err := e.backlog.checkRoom(); err != nil {
		return nil, err
	}
	if e.gate == nil {
		return executor.Unlimited{}, nil
	}
	return e.gate.Reserve(ctx)
}

// Room implements executor.Executor.
func (e *Executor) Room() (room executor.Room) {
	if e.gate != nil {
		room = e.gate.Room()
	}
	if e.warmPods != nil {
		room.WarmPods = e.warmPods.Status()
	}
	return room
}

// StopIntake implements executor.Executor.
func (e *Executor) StopIntake() {
	if e.warmPods != nil {
		e.warmPods.StopIntake()
	}
	if e.pausePods != nil {
		e.pausePods.StopIntake()
	}
	if e.gate != nil {
		e.gate.StopIntake()
	}
}

// healthError returns why the cluster should be given no job now, quotas aside, or nil.
func (e *Executor) healthError() error {
	if err := cmp.Or(e.cache.StaleError(), e.lease.RenewalError()); err != nil {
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
func (e *Executor) UsedConcurrentIDs() *job.ConcurrentIDSet { return e.cache.ConcurrentIDsOf(e.owner) }

// Validate implements executor.Executor.
func (e *Executor) Validate(plan *job.Plan) error {
	if plan.Record.DebugServices && !e.cache.Allows(kubeapi.FeatureServiceLogs) {
		plan.Record.DebugServices = false
		plan.Warnings = append(plan.Warnings, "Ignoring CI_DEBUG_SERVICES: the runner may not read pods' logs")
	}
	err := e.template.Validate(plan)
	e.validateKeep(plan)
	return err
}

// Place implements executor.Executor.
func (e *Executor) Place(ctx context.Context, request executor.PlaceRequest) (executor.Placement, error) {
	p := &placement{
		executor:        e,
		template:        e.template,
		record:          request.Plan.Record,
		plan:            request.Plan,
		observer:        request.Observer,
		logToJob:        request.Log,
		moveToOtherCell: request.Move,
		waitingSince:    time.Now(),
		podNumber:       request.Failovers * podNumbersPerCell,
	}
	p.resolvePullSecret(ctx)
	p.reservation, _ = request.Reservation.(*quota.Reservation)
	err := p.start(ctx)
	p.releaseReservation()
	p.moveToOtherCell = nil
	if err == nil {
		return p, nil
	}
	if isLetGo := ctx.Err() != nil && jobstop.Cause(ctx) == nil; isLetGo && p.mayHavePlan {
		p.leavePod() // the job may be running, and this manager reports nothing more about it
	} else {
		p.removeAfterFailedCreate(ctx)
	}
	if p.mayHavePlan {
		return executor.UnconfirmedStart{Job: p.record, Err: err}, nil
	}
	return nil, err
}

// Close implements executor.Executor.
func (e *Executor) Close() {
	defer e.releaseCache()
	if e.warmPods != nil {
		e.warmPods.Close()
	}
	if e.sizes != nil {
		e.sizes.Close()
	}
	if e.gate != nil {
		e.gate.Close()
	}
	if e.pausePods != nil {
		e.pausePods.Close()
	}
	if e.lease == nil {
		if e.jobsLeftRunning.Load() {
			e.clusters.closedWithoutLease.Store(e.managerName, true)
		}
		return
	}
	e.cache.OnPodTerminating(e.managerName, nil)
	e.prefetched.reads.Wait()
	if e.journal != nil {
		e.journal.Close()
		e.clusters.unwritten.add(e.journalPlace(), e.journal.Unwritten())
	}
	e.takeover.ReleaseLeases(e.lease, e.jobsLeftRunning.Load())
}
