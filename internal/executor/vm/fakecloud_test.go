package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/jobstop"
	"github.com/berth-ci/berth/internal/pool"
)

// fakeBootTime is how long a new fake machine is listed as creating.
const fakeBootTime = 3 * time.Second

// fakeCloud is a provider and a backend whose machines are in memory, for use in a synctest bubble.
// Each machine has a real host agent behind a pipe, and runs fake jobs as a Docker daemon would.
type fakeCloud struct {
	dir        string
	hostAgents sync.WaitGroup

	// mu guards what follows, and all fake machines and jobs.
	mu       sync.Mutex
	machines []*fakeMachine
	made     int
	deleted  []string
	// starts counts each job's starts, on all machines.
	starts map[int64]int

	listErr, createErr error
	// outOfStock makes the cloud accept requests without creating machines. pending counts those.
	outOfStock    bool
	pending       int
	cancellations int
	// newMachines are the faults of each machine that is made from now on.
	newMachines faults
}

// faults are the ways in which a fake machine misbehaves.
type faults struct {
	connectErr, placeErr error
	// placeLeavesJob means that placeErr comes with no proof that the job will not start.
	placeLeavesJob bool
	// holdsJobs keeps a job from starting, as a slow pull would.
	holdsJobs        bool
	runsGitLabRunner bool
}

type fakeMachine struct {
	faults
	id, dir     string
	runningFrom time.Time
	connections []net.Conn
	jobs        map[int64]*fakeJob
}

func newFakeCloud(t *testing.T) *fakeCloud {
	cloud := &fakeCloud{dir: t.TempDir(), starts: map[int64]int{}}
	t.Cleanup(cloud.hostAgents.Wait)
	return cloud
}

// with reads or changes the cloud under its lock.
func (c *fakeCloud) with(access func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	access()
}

// add makes a machine that runs already. Machines are named m1, m2 and so on.
func (c *fakeCloud) add(given faults) *fakeMachine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addLocked(given, time.Now())
}

func (c *fakeCloud) addLocked(given faults, runningFrom time.Time) *fakeMachine {
	c.made++
	id := fmt.Sprintf("m%d", c.made)
	m := &fakeMachine{faults: given, id: id, dir: filepath.Join(c.dir, id), runningFrom: runningFrom, jobs: map[int64]*fakeJob{}}
	c.machines = append(c.machines, m)
	return m
}

// disconnect breaks a machine's connections. It refuses new ones with err, unless that is nil.
func (c *fakeCloud) disconnect(m *fakeMachine, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m.disconnectLocked(err)
}

func (m *fakeMachine) disconnectLocked(err error) {
	m.connectErr = err
	for _, conn := range m.connections {
		conn.Close()
	}
	m.connections = nil
}

// terminate ends a machine without warning, as a cloud does with a spot machine.
func (c *fakeCloud) terminate(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.machines, func(m *fakeMachine) bool { return m.id == id })
	if i >= 0 {
		c.machines[i].disconnectLocked(errNoRoute)
		c.machines = slices.Delete(c.machines, i, i+1)
	}
}

var errNoRoute = errors.New("no route to host")

func (c *fakeCloud) List(context.Context) (pool.Listing, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	listing := pool.Listing{Pending: c.pending}
	for _, m := range c.machines {
		instance := pool.Instance{ID: m.id, State: pool.StateRunning, Address: "internal-" + m.id, ExternalAddress: "external-" + m.id}
		if time.Now().Before(m.runningFrom) {
			instance.State = pool.StateCreating
		}
		listing.Instances = append(listing.Instances, instance)
	}
	return listing, c.listErr
}

func (c *fakeCloud) Create(_ context.Context, count int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.createErr != nil {
		return c.createErr
	}
	if c.outOfStock {
		c.pending += count
		return nil
	}
	for range count {
		c.addLocked(c.newMachines, time.Now().Add(fakeBootTime))
	}
	return nil
}

func (c *fakeCloud) Delete(_ context.Context, ids []string) error {
	for _, id := range ids {
		c.terminate(id)
	}
	c.with(func() { c.deleted = append(c.deleted, ids...) })
	return nil
}

func (c *fakeCloud) CancelPending(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancellations++
	c.pending = 0
	return nil
}

func (*fakeCloud) ExecutorInfo() planner.ExecutorInfo {
	return planner.ExecutorInfo{BuildsDir: "/builds", CacheDir: "/cache"}
}

func (*fakeCloud) Validate(*job.Plan) error { return nil }

func (c *fakeCloud) newRuntime(m *machine) machineRuntime {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, fake := range c.machines {
		if fake.id == m.id {
			return &fakeHost{cloud: c, machine: fake, owner: m.e.manager.Owner()}
		}
	}
	return &fakeHost{cloud: c, machine: &fakeMachine{faults: faults{connectErr: errNoRoute}}}
}

// jobOf returns nil unless a machine has the job.
func (c *fakeCloud) jobOf(id int64) *fakeJob {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.machines {
		if found := m.jobs[id]; found != nil {
			return found
		}
	}
	return nil
}

func (c *fakeCloud) startsOf(id int64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.starts[id]
}

func (c *fakeCloud) isRunning(id int64) bool {
	found := c.jobOf(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	return found != nil && found.started && found.outcome == nil
}

func (c *fakeCloud) finish(id int64, outcome job.Outcome) {
	found := c.jobOf(id)
	c.with(func() { found.outcome = &outcome })
}

// fakeHost is one manager's access to a fake machine.
type fakeHost struct {
	cloud   *fakeCloud
	machine *fakeMachine
	owner   job.Owner
	closed  bool
}

func (h *fakeHost) Connect(context.Context) (io.ReadWriteCloser, error) {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	if h.machine.connectErr != nil {
		return nil, h.machine.connectErr
	}
	ours, theirs := net.Pipe()
	h.machine.connections = append(h.machine.connections, theirs)
	h.cloud.hostAgents.Go(func() {
		defer theirs.Close()
		_ = hostagent.Serve(context.Background(), h.machine.dir, theirs, theirs) // the session reports it
	})
	return ours, nil
}

func (*fakeHost) disconnect() {}

func (h *fakeHost) close() { h.cloud.with(func() { h.closed = true }) }

func (h *fakeHost) Place(_ context.Context, _ *remote.Host, order executor.PlaceRequest) (executor.Placement, error) {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	if h.machine.placeErr != nil && h.machine.placeLeavesJob {
		return executor.UnconfirmedStart{Job: order.Plan.Record, Err: h.machine.placeErr}, nil
	}
	if h.machine.placeErr != nil {
		return nil, h.machine.placeErr
	}
	placed := &fakeJob{cloud: h.cloud, machine: h.machine, record: order.Plan.Record, manager: h}
	h.machine.jobs[placed.record.ID] = placed
	return placed, nil
}

func (h *fakeHost) Adopt(context.Context, *remote.Host) (adopted []executor.Placement) {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	for _, found := range h.machine.jobs {
		if found.manager.closed && found.manager.owner == h.owner {
			found.manager = h
			adopted = append(adopted, found)
		}
	}
	return adopted
}

func (h *fakeHost) HasJob(_ context.Context, id int64) (bool, error) {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	return h.machine.jobs[id] != nil, nil
}

func (h *fakeHost) usedByGitLabRunner(context.Context, bool) (bool, error) {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	return h.machine.runsGitLabRunner, nil
}

// fakeJob starts in Wait, as a job on Docker does.
type fakeJob struct {
	cloud   *fakeCloud
	machine *fakeMachine
	record  job.Record
	manager *fakeHost
	started bool
	outcome *job.Outcome
}

func (j *fakeJob) Record() job.Record { return j.record }

func (*fakeJob) Node() string { return "" }

func (j *fakeJob) NeverRan() bool {
	j.cloud.mu.Lock()
	defer j.cloud.mu.Unlock()
	return !j.started
}

func (*fakeJob) IsRecorded() bool { return true }

func (*fakeJob) Leave() {}

func (j *fakeJob) Remove(context.Context) error {
	j.cloud.with(func() { delete(j.machine.jobs, j.record.ID) })
	return nil
}

func (j *fakeJob) Wait(ctx context.Context, observer executor.Observer) (job.Outcome, bool) {
	for ctx.Err() == nil {
		hasStarted, outcome := j.advance()
		if hasStarted {
			observer.Started()
		}
		if outcome != nil {
			return *outcome, true
		}
		time.Sleep(100 * time.Millisecond)
	}
	cause := jobstop.Cause(ctx)
	if cause == nil {
		return job.Outcome{}, false
	}
	stopped := job.Outcome{Failure: cause}
	j.cloud.with(func() { j.outcome = &stopped })
	return stopped, true
}

// advance starts the job if it can. An unreachable machine fails it, without a report to GitLab.
func (j *fakeJob) advance() (started bool, outcome *job.Outcome) {
	j.cloud.mu.Lock()
	defer j.cloud.mu.Unlock()
	if j.machine.connectErr != nil {
		return j.started, &job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "%v", j.machine.connectErr)}
	}
	if !j.started && !j.machine.holdsJobs {
		j.started = true
		j.cloud.starts[j.record.ID]++
	}
	return j.started, j.outcome
}
