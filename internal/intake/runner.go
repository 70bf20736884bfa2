package intake

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/bucket"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// unreachablePatience is how long a start tries an address at which nothing answers.
	unreachablePatience = 3 * time.Second
	adoptInterval       = time.Second
	// partingTimeout is how long a stopping manager works on the jobs that it is placing or failing.
	partingTimeout = 20 * time.Second
	// lastReport is the part of that which is kept for failing a job that could not be placed.
	lastReport = 5 * time.Second
	// quittingTimeout is partingTimeout for a manager that quits. It is enough to place a job that has just arrived.
	quittingTimeout = 2 * time.Second
)

// runner is an entry that has started.
type runner struct {
	settings
	manager  *Manager
	log      *slog.Logger
	gitlab   *gitlab.Client
	identity gitlab.Identity
	account  account
	executor executor.Executor
	bucket   *bucket.Bucket

	turns                 turns
	unready, unanswerable condition

	jobs group
	// watching ends when the jobs are left to the next manager. working ends when there is no time left even to part.
	watching, working         context.Context
	stopWatching, stopWorking context.CancelFunc
}

// open checks the entry against GitLab and its executor, and adopts the jobs that are waiting for a manager.
func (m *Manager) open(ctx context.Context, settings settings, log *slog.Logger) (_ *runner, err error) {
	r := &runner{
		settings: settings, manager: m, log: log,
		identity:     gitlab.Identity{Token: settings.Runner.Token, SystemID: m.options.SystemID, Info: gitlab.NewInfo(settings.Runner.Executor)},
		unready:      condition{log: log, began: "Not asking for jobs", ended: "Asking for jobs again"},
		unanswerable: condition{log: log, began: "Job requests are failing", ended: "Job requests work again"},
	}
	if r.gitlab, err = gitlab.NewClient(settings.Endpoint); err != nil {
		return nil, err
	}
	if settings.Runner.Cache.HasBucket() {
		if r.bucket, err = bucket.Open(settings.Runner.Cache); err != nil {
			return nil, err
		}
	}
	id, err := r.verify(ctx)
	if err != nil {
		r.gitlab.Close()
		return nil, err
	}
	r.account = account{owner: job.NewOwner(r.gitlab.URL(), id), name: settings.Runner.Name}
	r.executor, err = m.options.Open(ctx, executor.Settings{
		Runner: &r.Runner, AgentImage: settings.AgentImage, Owner: r.account.owner, Secrets: settings.Secrets,
		CheckInterval: settings.CheckInterval, Log: log,
	})
	if err != nil {
		r.gitlab.Close()
		return nil, err
	}
	r.working, r.stopWorking = context.WithCancel(context.Background())
	r.watching, r.stopWatching = context.WithCancel(r.working)
	r.adopt(ctx)
	return r, nil
}

// verify returns the runner's id. It waits for a GitLab that says it is unwell, but not for an address that says nothing.
func (r *runner) verify(ctx context.Context) (int64, error) {
	var known gitlab.Runner
	giveUp := time.Now().Add(unreachablePatience)
	unwell := condition{log: r.log, began: "Waiting for GitLab", ended: "GitLab is back"}
	err := backoff.Retry(ctx, func(err error) bool {
		if gitlab.StatusCode(err) == 0 {
			return gitlab.Transient(err) && time.Now().Before(giveUp)
		}
		if gitlab.Transient(err) {
			unwell.set(err)
			giveUp = time.Now().Add(time.Minute) // a GitLab that restarts may also be silent for a while
		}
		return gitlab.Transient(err)
	}, func() (err error) {
		known, err = r.gitlab.Verify(ctx, r.identity)
		return err
	})
	if err == nil {
		unwell.set(nil)
	} else if gitlab.StatusCode(err) == http.StatusForbidden {
		err = fmt.Errorf("GitLab does not accept the token: %w", err)
	}
	// An old server does not say, and an old config may not know.
	return cmp.Or(known.ID, r.Runner.ID, -int64(crc32.ChecksumIEEE([]byte(r.Runner.Token)))), err
}

// run asks for jobs until ctx ends, and then winds down as far as the manager does.
func (r *runner) run(ctx context.Context) {
	defer r.gitlab.Close()
	defer r.executor.Close()
	defer r.stopWorking()
	r.log.Info("Taking jobs", "url", r.gitlab.URL(), "executor", r.Runner.Executor)

	defer context.AfterFunc(ctx, r.executor.Retire)()
	var intake group
	intake.start(func() {
		for backoff.Sleep(ctx, adoptInterval) {
			r.adopt(ctx)
		}
	})
	for range r.Runner.RequestConcurrency {
		intake.start(func() { r.poll(ctx) })
	}
	if !intake.wait(r.manager.waiting) || !r.jobs.wait(r.manager.staying) {
		r.part()
	}
}

// part leaves the running jobs to the next manager, and finishes placing or failing the others.
func (r *runner) part() {
	r.stopWatching()
	defer time.AfterFunc(partingTimeout, r.stopWorking).Stop()
	if !r.jobs.wait(r.manager.waiting) {
		moment, cancel := context.WithTimeout(context.Background(), quittingTimeout)
		defer cancel()
		r.jobs.wait(moment)
	}
}

func (r *runner) claim() *slot { return r.manager.slots.claim(r.account, r.Runner.Limit) }

func (r *runner) adopt(ctx context.Context) {
	for _, placement := range r.executor.Adopt(ctx) {
		slot := r.claim()
		slot.force()
		r.jobs.start(func() {
			defer slot.release()
			charge := r.newCharge(placement.Record())
			defer charge.close()
			charge.log.Info("Job adopted")
			charge.see(placement)
		})
	}
}
