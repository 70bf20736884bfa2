package drill

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// Fleet asks for a load on several managers, in place of the checks.
type Fleet struct {
	Managers, Jobs int
	// Roll replaces every manager a third of the way through. Kill kills one two thirds of the way, and replaces it.
	Roll, Kill bool
	JSON       bool
}

const (
	// stallTimeout is how long the drill goes on while no job starts or ends.
	stallTimeout = maxPodStartSeconds*time.Second + time.Minute
	// leaseExpiry is when the survivors will have removed a killed manager's Lease.
	leaseExpiry = 35 * time.Second
)

// fleet is one entry's drill under load.
type fleet struct {
	*sandbox
	Fleet
	concurrent int
	// all has every manager that was started, and serving those that take jobs.
	all, serving []*managerProcess
	began        time.Time
	room         *int
	killedAt     time.Time
}

// drillFleet runs the load for one entry, and cleans up.
func (o *Options) drillFleet(ctx context.Context, entry config.Runner) loadReport {
	s, err := newSandbox(ctx, o, entry)
	if err != nil {
		return loadReport{Runner: entry.Name, Error: err.Error()}
	}
	s.entry.Limit = entry.Limit
	f := &fleet{sandbox: s, Fleet: *o.Fleet, concurrent: o.config.Concurrent}
	err = f.run(ctx)
	if ctx.Err() != nil {
		o.Display.printf("Canceling the jobs and cleaning up...\n")
	}
	report := f.report()
	f.shutDown()
	report.Left = s.close()
	if err != nil {
		report.Error = err.Error()
	}
	return report
}

// run starts the managers, queues the jobs, and waits for all of them to end. On the way it rolls and kills managers, if asked to.
func (f *fleet) run(ctx context.Context) (err error) {
	if f.serving, err = f.start(ctx, f.Managers); err != nil {
		return err
	}
	f.room = f.serving[0].latestCapacity().Room
	f.began = time.Now()
	for n := range f.Jobs {
		f.enqueue(gitlabsim.Spec{
			Name:      "load",
			Timeout:   jobTimeout,
			Script:    []string{fmt.Sprintf("sleep %d || :", 3+n%3)}, // the image may have no sleep
			Variables: []gitlab.Variable{{Key: "GIT_STRATEGY", Value: "clone"}},
		})
	}
	defer f.options.Display.clearFrame()
	roll, kill := f.Roll, f.Kill
	var last progress
	movedAt := time.Now()
	for last.ended < f.Jobs {
		now := f.progress()
		f.options.Display.showLoad(f, now, now != last)
		switch taken := now.running + now.ended; {
		case now != last:
			last = now
			movedAt = time.Now()
		case time.Since(movedAt) > stallTimeout:
			return fmt.Errorf("no job has started or ended for %s; `berth check --live` shows whether a quota has room", stallTimeout)
		case roll && 3*taken >= f.Jobs:
			roll = false
			err = f.roll(ctx)
		case kill && 3*taken >= 2*f.Jobs:
			kill = false
			err = f.kill(ctx)
		}
		if slices.ContainsFunc(f.all, func(p *managerProcess) bool { return p.endReason != "" && !p.hasExited() }) {
			f.gitLab.EndLongPolls() // ends the long polls, which a stopping manager never cancels
		}
		backoff.Sleep(ctx, frameInterval)
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, errInterrupted)
		}
	}
	return nil
}

// start launches that many managers, and waits until each takes jobs.
func (f *fleet) start(ctx context.Context, count int) ([]*managerProcess, error) {
	for range count {
		p, err := startProcess(f.options.NewManagerCommand(), f.managerSpec(f.concurrent), f.tracker)
		if p != nil {
			f.all = append(f.all, p)
		}
		if err != nil {
			return nil, err
		}
	}
	started := slices.Clone(f.all[len(f.all)-count:])
	for _, p := range started {
		if err := p.awaitReady(ctx); err != nil {
			return nil, err
		}
	}
	return started, nil
}

// roll replaces every manager. The old and the new ones overlap, as in a Deployment's surge rollout.
func (f *fleet) roll(ctx context.Context) error {
	next, err := f.start(ctx, f.Managers)
	if err != nil {
		return err
	}
	for _, p := range f.serving {
		p.endReason = "replaced"
		p.stop()
	}
	f.serving = next
	return nil
}

// kill kills the manager that has the most jobs, and starts another. It first waits until every accepted job is placed,
// since one that is not would be lost.
func (f *fleet) kill(ctx context.Context) error {
	f.gates.refuseJobRequests.Store(true)
	backoff.Sleep(ctx, frameInterval)
	eventually(ctx, contactTimeout, func() bool {
		placed := f.tracker.outstanding()
		return !slices.ContainsFunc(f.jobs, func(job *gitlabsim.Job) bool {
			return job.Snapshot().State == gitlab.Running && !slices.Contains(placed, job.ID())
		})
	})
	running := map[string]int{}
	for _, job := range f.jobs {
		if got := job.Snapshot(); got.State == gitlab.Running {
			running[got.SystemID]++
		}
	}
	victim := slices.MaxFunc(f.serving, func(a, b *managerProcess) int { return running[a.systemID] - running[b.systemID] })
	victim.endReason = "killed"
	f.killedAt = time.Now()
	victim.kill()
	f.gates.refuseJobRequests.Store(false)
	next, err := f.start(ctx, 1)
	f.serving = append(slices.DeleteFunc(f.serving, func(p *managerProcess) bool { return p == victim }), next...)
	return err
}

// awaitExit reports whether a stopping manager exits in time. It keeps ending long polls, since a manager never cancels one.
func (f *fleet) awaitExit(p *managerProcess) bool {
	deadline := time.Now().Add(stopTimeout)
	for !p.hasExited() && time.Now().Before(deadline) {
		f.gitLab.EndLongPolls()
		time.Sleep(pollInterval)
	}
	return p.hasExited()
}

// progress counts the jobs.
type progress struct{ running, ended int }

func (f *fleet) progress() (p progress) {
	for _, job := range f.jobs {
		if hasEnded(job) {
			p.ended++
		} else if job.Snapshot().State != gitlabsim.Pending {
			p.running++
		}
	}
	return p
}

// shutDown cancels the jobs, waits for the managers to clean up, also after one that was killed, and then stops them.
func (f *fleet) shutDown() {
	for _, job := range f.jobs {
		job.Cancel()
	}
	if wait := leaseExpiry - time.Since(f.killedAt); wait > 0 && f.entry.InCluster() {
		f.options.Display.printf("Waiting %s for the killed manager's Lease to expire, so that nothing is left...\n", formatSeconds(wait))
		time.Sleep(wait)
	}
	eventually(context.Background(), cleanupTimeout, func() bool { return len(f.tracker.outstanding()) == 0 })
	for _, p := range f.all {
		p.stop()
	}
	for _, p := range f.all {
		if !f.awaitExit(p) {
			p.kill()
		}
	}
}
