package manager

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/jobstop"
	"github.com/berth-ci/berth/internal/journal"
)

// fakeCluster is where every cell of every manager in a test runs its jobs. It outlives managers, so they can adopt from it.
type fakeCluster struct {
	// adoptedRetries says how adopted pods are lost and placed again.
	adoptedRetries retries

	t        *testing.T
	journals fakeJournals

	mu sync.Mutex
	// executors are all that were ever opened, oldest first.
	executors []*fakeExecutor
	cells     map[string]fakeCell
	// changed is closed, and replaced, when a cell may have more room.
	changed chan struct{}
	// pods are all that were ever placed, oldest first.
	pods []*fakePod
	// reservations counts those that are held, by cell, and unused those that GitLab had no job for.
	reservations map[string]int
	unused       int
	// These list cells, in the order of the events.
	opened, closed, vacated []string
}

// fakeCell says how one cell's executor behaves. The zero value is healthy, has unlimited room, and starts each pod at once.
type fakeCell struct {
	retries                                 retries
	openErr, readyErr, reviewErr, removeErr error
	openDelay, reserveDelay                 time.Duration
	// quota is the number of pods and reservations that fit, or nil for any.
	quota         *int
	scarce, brief bool
	// beforePlace may delay Place, or make it fail.
	beforePlace func(context.Context, executor.PlaceRequest) error
	// pending keeps pods from starting until the test starts them.
	pending bool
	// noProof makes the executor unable to prove that a pending pod never ran, as when its node is lost.
	noProof bool
	// delay is what a pending pod waits for.
	delay job.Delay
	// findErr keeps the executor from telling whether it has a job.
	findErr error
	// hasJournal gives the executor a journal of its own, as in a cluster.
	hasJournal bool
}

// refuseWith returns a cell whose Place fails with err.
func refuseWith(err error) fakeCell {
	return fakeCell{beforePlace: func(context.Context, executor.PlaceRequest) error { return err }}
}

// errNoAnswer makes Place fail with no proof that the job never ran.
var errNoAnswer = errors.New("no answer")

// refusing is a cell that fails each job by its own fault, before anything has run.
var refusing = refuseWith(errors.New("the API server refused the pod"))

// stuck is a cell in which Place waits until the job is stopped.
var stuck = fakeCell{beforePlace: func(ctx context.Context, _ executor.PlaceRequest) error {
	<-ctx.Done()
	return ctx.Err()
}}

// placingAfter returns a cell in which Place takes that long.
func placingAfter(delay time.Duration) fakeCell {
	return fakeCell{beforePlace: func(ctx context.Context, _ executor.PlaceRequest) error {
		time.Sleep(delay)
		return ctx.Err()
	}}
}

func newFakeCluster(t *testing.T) *fakeCluster {
	return &fakeCluster{t: t, cells: map[string]fakeCell{}, changed: make(chan struct{}), reservations: map[string]int{}}
}

func (c *fakeCluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *fakeCluster) notifyLocked() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// set changes how a cell behaves from now on. A runner without cells has one with an empty name.
func (c *fakeCluster) set(name string, cell fakeCell) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cells[name] = cell
	c.notifyLocked()
}

func (c *fakeCluster) cell(name string) fakeCell {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cells[name]
}

func (c *fakeCluster) podsOf(jobID int64) []*fakePod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.pods), func(pod *fakePod) bool { return pod.record.ID != jobID })
}

func (c *fakeCluster) open(_ context.Context, settings executor.Settings) (executor.Executor, error) {
	name := settings.Runner.Cell.Name
	cell := c.cell(name)
	time.Sleep(cell.openDelay)
	if cell.openErr != nil {
		return nil, cell.openErr
	}
	c.locked(func() { c.opened = append(c.opened, name) })
	e := &fakeExecutor{cluster: c, name: name, owner: settings.Owner, runner: settings.Runner}
	if cell.hasJournal {
		e.journal = c.journals.open(name)
	}
	c.locked(func() { c.executors = append(c.executors, e) })
	return e, nil
}

// fakeExecutor is one manager's view of one cell. All cells of a runner see each other's pods, as in a shared namespace.
type fakeExecutor struct {
	cluster *fakeCluster
	name    string
	owner   job.Owner
	runner  *config.Runner
	// journal is nil unless the cell has its own.
	journal *fakeJournal
	// leaseErr is guarded by the cluster's lock.
	leaseErr error
}

func (e *fakeExecutor) Journal() journal.Journal {
	if e.journal == nil {
		return nil
	}
	return e.journal
}

func (e *fakeExecutor) ConfirmLease(context.Context) error {
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	return e.leaseErr
}

func (e *fakeExecutor) FindJob(_ context.Context, jobID int64, _ time.Time) (bool, error) {
	if err := e.cluster.cell(e.name).findErr; err != nil {
		return false, err
	}
	return slices.ContainsFunc(e.cluster.podsOf(jobID), func(pod *fakePod) bool { return pod.record.Cell == e.name && !pod.isRemoved() }), nil
}

func (e *fakeExecutor) ExecutorInfo() planner.ExecutorInfo {
	return planner.ExecutorInfo{BuildsDir: "/builds"}
}
func (e *fakeExecutor) Ready() error             { return e.cluster.cell(e.name).readyErr }
func (e *fakeExecutor) Validate(*job.Plan) error { return e.cluster.cell(e.name).reviewErr }
func (e *fakeExecutor) StopIntake()              {}

func (e *fakeExecutor) ReleaseIdle(context.Context) {
	e.cluster.locked(func() { e.cluster.vacated = append(e.cluster.vacated, e.name) })
}

func (e *fakeExecutor) Close() {
	if e.journal != nil {
		e.journal.Close()
	}
	c := e.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = append(c.closed, e.name)
	for _, pod := range c.pods {
		if pod.watcher == e {
			pod.watcher = nil
		}
	}
}

// freeLocked returns what the quota has left for pods, or nil if there is none.
func (e *fakeExecutor) freeLocked() *int {
	quota := e.cluster.cells[e.name].quota
	if quota == nil {
		return nil
	}
	free := *quota
	for _, pod := range e.cluster.pods {
		if pod.record.Cell == e.name && !pod.removed {
			free--
		}
	}
	return &free
}

func (e *fakeExecutor) Room() executor.Room {
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	return executor.Room{Jobs: e.freeLocked(), Bound: "the quota is used up"}
}

func (e *fakeExecutor) Reserve(context.Context) (executor.Reservation, error) {
	c := e.cluster
	cell := c.cell(e.name)
	time.Sleep(cell.reserveDelay)
	c.mu.Lock()
	defer c.mu.Unlock()
	if free := e.freeLocked(); free != nil && *free <= c.reservations[e.name] {
		return nil, &executor.NoRoomError{Changed: c.changed, Retry: time.Hour, Brief: cell.brief}
	}
	c.reservations[e.name]++
	return &fakeReservation{cluster: c, cell: e.name, scarce: cell.scarce}, nil
}

func (e *fakeExecutor) UsedConcurrentIDs() *job.ConcurrentIDSet {
	var usedIDs []job.ConcurrentIDs
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	for _, pod := range e.cluster.pods {
		if pod.owner == e.owner && !pod.removed {
			usedIDs = append(usedIDs, pod.record.ConcurrentIDs)
		}
	}
	return job.NewConcurrentIDSet(usedIDs...)
}

func (e *fakeExecutor) Place(ctx context.Context, order executor.PlaceRequest) (executor.Placement, error) {
	c := e.cluster
	cell := c.cell(e.name)
	if cell.beforePlace != nil {
		err := cell.beforePlace(ctx, order)
		if errors.Is(err, errNoAnswer) {
			return executor.UnconfirmedStart{Job: order.Plan.Record, Err: err}, nil
		}
		if err != nil {
			return nil, err
		}
	}
	pod := &fakePod{
		cluster: c, owner: e.owner, runner: e.runner, order: order, record: order.Plan.Record, watcher: e,
		started: make(chan struct{}), ended: make(chan struct{}),
	}
	for _, earlier := range c.podsOf(pod.record.ID) {
		if !earlier.NeverRan() || !earlier.isRemoved() {
			c.t.Errorf("job %d was placed again, although its pod in cell %q has run or still exists", pod.record.ID, earlier.record.Cell)
		}
	}
	if !cell.pending {
		pod.start()
	}
	c.locked(func() { c.pods = append(c.pods, pod) })
	if cell.retries.lostTries > 0 {
		return &retryingPod{fakePod: pod, retries: cell.retries}, nil
	}
	return pod, nil
}

func (e *fakeExecutor) Adopt(context.Context) (adopted []executor.Placement) {
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	for _, pod := range e.cluster.pods {
		if pod.owner == e.owner && pod.watcher == nil && !pod.removed {
			pod.watcher = e
			adopted = append(adopted, &retryingPod{fakePod: pod, retries: e.cluster.adoptedRetries})
		}
	}
	return adopted
}

type fakeReservation struct {
	cluster *fakeCluster
	cell    string
	scarce  bool
	once    sync.Once
}

func (r *fakeReservation) Scarce() bool { return r.scarce }

func (r *fakeReservation) Unused() {
	r.cluster.locked(func() { r.cluster.unused++ })
	r.Release()
}

func (r *fakeReservation) Release() {
	r.once.Do(func() {
		r.cluster.mu.Lock()
		defer r.cluster.mu.Unlock()
		r.cluster.reservations[r.cell]--
		r.cluster.notifyLocked()
	})
}

// fakePod is one placement. The test plays its agent.
type fakePod struct {
	cluster *fakeCluster
	owner   job.Owner
	runner  *config.Runner
	order   executor.PlaceRequest
	record  job.Record

	started, ended chan struct{}
	endOnce        sync.Once
	// outcome is set before ended is closed.
	outcome job.Outcome

	// The cluster's lock guards the rest. watcher is nil while the pod has no manager.
	watcher *fakeExecutor
	removed bool
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

func (p *fakePod) start() { close(p.started) }

func (p *fakePod) end(outcome job.Outcome) {
	p.endOnce.Do(func() {
		p.outcome = outcome
		close(p.ended)
	})
}

func (p *fakePod) isRemoved() bool {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	return p.removed
}

func (p *fakePod) Record() job.Record { return p.record }
func (*fakePod) IsRecorded() bool     { return true }
func (p *fakePod) Node() string       { return "node-1" }

func (p *fakePod) NeverRan() bool {
	return !isClosed(p.started) && !p.cluster.cell(p.record.Cell).noProof
}

func (p *fakePod) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	observer.Waiting(p.cluster.cell(p.record.Cell).delay)
	select {
	case <-p.started:
	case <-p.ended:
	case <-ctx.Done():
	}
	if isClosed(p.started) {
		observer.Waiting(job.Delay{})
		observer.Started()
		observer.Started() // an executor may call it often
	}
	select {
	case <-p.ended:
	case <-ctx.Done():
		failure := jobstop.Cause(ctx)
		if failure == nil {
			p.Leave()
			return job.Outcome{}, false
		}
		p.end(job.Outcome{Failure: failure})
	}
	return p.outcome, true
}

// Leave does nothing, since Close frees all of an executor's pods.
func (*fakePod) Leave() {}

func (p *fakePod) Remove(context.Context) error {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.cells[p.record.Cell].removeErr; err != nil {
		return err
	}
	p.removed = true
	c.notifyLocked()
	return nil
}
