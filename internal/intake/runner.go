package intake

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// unreachableTimeout is how long a start tries an address at which nothing answers.
	unreachableTimeout = 3 * time.Second
	// handoverTimeout is how long a stopping manager works on the jobs that it is placing or failing.
	handoverTimeout = 20 * time.Second
	// handoverReportTime is the part of that which is kept for failing a job that could not be placed.
	handoverReportTime = 5 * time.Second
	// quitTimeout is partingTimeout for a manager that quits. It is enough to place a job that has just arrived.
	quitTimeout = 2 * time.Second
)

// runner is an entry that has started.
type runner struct {
	pollSettings
	manager   *Manager
	scheduler *cellScheduler
	log       *slog.Logger
	metrics   runnerMetrics
	gitlab    *gitlab.Client
	identity  gitlab.Identity
	key       runnerKey

	pollers *pollers

	mu      sync.Mutex
	cellSet reloadSet[cellSettings]
	// reloaded is true once the cells have been given other settings.
	reloaded atomic.Bool

	// The board's lock guards the cells that take jobs, the names of all, and the rooms of the open requests.
	cells       []*cell
	cellNames   []string
	openPermits []*requestPermit

	jobs taskGroup
	// watching ends when the jobs are left to the next manager. working ends when there is no time left even to part.
	watching, working         context.Context
	stopWatching, stopWorking context.CancelFunc
}

// openRunner checks the entry against GitLab, and starts its cells. It fails only if none of those can start.
func (m *Manager) openRunner(ctx context.Context, settings runnerSettings) (_ *runner, err error) {
	log := m.options.Log.With("runner", settings.Label)
	r := &runner{
		pollSettings: settings.pollSettings, manager: m, scheduler: m.scheduler, log: log,
		metrics:  runnerMetrics{m.metrics, m.history, settings.ShortToken, settings.Label, m.options.SystemID},
		identity: gitlab.Identity{Token: settings.Token, SystemID: m.options.SystemID, Info: gitlab.NewInfo(settings.Executor)},
	}
	r.pollers = newPollers(r, r.RequestConcurrency, newPacer(r.CheckInterval, m.options.AnswerTimeout), log)
	if r.gitlab, err = gitlab.NewClient(settings.Endpoint); err != nil {
		return nil, err
	}
	if m.options.dial != nil {
		r.gitlab.DialWith(m.options.dial)
	}
	r.gitlab.Observe(r.metrics.requestEnded)
	id, err := r.verify(ctx)
	if err == nil {
		r.key = runnerKey{owner: job.NewOwner(r.gitlab.URL(), id), name: settings.Name}
		err = r.startCells(ctx, settings.Cells)
	}
	if err != nil {
		r.gitlab.Close()
		return nil, err
	}
	r.metrics.initCounters()
	return r, nil
}

func (r *runner) startCells(ctx context.Context, cells []cellSettings) error {
	r.working, r.stopWorking = context.WithCancel(context.Background())
	r.watching, r.stopWatching = context.WithCancel(r.working)
	genCtx, giveUp := context.WithCancel(ctx)
	context.AfterFunc(r.working, giveUp)
	r.cellSet = reloadSet[cellSettings]{
		ctx: genCtx, open: r.openCell, sameIdentity: sameCell,
		newTroubleLog: func(each cellSettings) *troubleLog {
			what := "Cell"
			if each.Runner.Cell.Name == "" {
				what = "Runner"
			}
			return &troubleLog{log: r.cellLog(each), message: what + " cannot start, and will be tried again", recoveryMessage: what + " has started"}
		},
	}
	r.setCellNames(cells)
	err := r.cellSet.start(ctx, cells)
	if err != nil {
		giveUp()
		r.handOver()
		r.close()
	}
	return err
}

func (r *runner) setCellNames(cells []cellSettings) {
	r.scheduler.update(func() {
		r.cellNames = nil
		for _, each := range cells {
			r.cellNames = append(r.cellNames, each.Runner.Cell.Name)
		}
	})
}

// updateInPlace adds, replaces and removes cells.
func (r *runner) updateInPlace(settings runnerSettings) bool {
	if settings.pollSettings != r.pollSettings {
		return false
	}
	r.setCellNames(settings.Cells)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reloaded.Store(true)
	r.cellSet.reload(settings.Cells)
	return true
}

// verify returns the runner's id. It waits for a GitLab that says it is unwell,
// but only briefly for an address that says nothing, or at which something else answers.
func (r *runner) verify(ctx context.Context) (int64, error) {
	var known gitlab.Runner
	giveUp := time.Now().Add(unreachableTimeout)
	outage := troubleLog{log: r.log, message: "Waiting for GitLab", recoveryMessage: "GitLab is back"}
	worthRetrying := func(err error) bool {
		return (gitlab.Transient(err) || gitlab.Intercepted(err)) && time.Now().Before(giveUp)
	}
	err := backoff.Retry(ctx, worthRetrying, func() (err error) {
		known, err = r.gitlab.Verify(ctx, r.identity)
		if gitlab.Transient(err) && gitlab.StatusCode(err) != 0 {
			outage.set(err)
			giveUp = time.Now().Add(time.Minute) // a GitLab that restarts may also be silent for a while
		}
		return err
	})
	switch {
	case err == nil:
		outage.set(nil)
	case gitlab.Forbidden(err):
		err = fmt.Errorf("GitLab does not accept the token: %w", err)
	case gitlab.StatusCode(err) == http.StatusForbidden:
		err = fmt.Errorf("a proxy or firewall refuses the request before GitLab sees the token: %w", err)
	}
	// An old server does not say, and an old config may not know.
	return cmp.Or(known.ID, r.ID, -int64(crc32.ChecksumIEEE([]byte(r.Token)))), err
}

// run asks for jobs until ctx ends, and then winds down as far as the manager does.
func (r *runner) run(ctx context.Context) {
	defer r.gitlab.Close()
	defer r.close()
	r.log.Info("Taking jobs", "url", r.gitlab.URL(), "executor", r.Executor)
	r.pollers.start(ctx)
	// A cell ends with its last job, and may adopt one until then.
	if !r.pollers.running.wait(r.manager.waiting) || !r.cellSet.running.wait(r.manager.staying) {
		r.handOver()
	}
}

func (r *runner) requestJob(queueVersion string) (gitlab.Answer, error) {
	return r.gitlab.RequestJob(r.identity, queueVersion)
}

func (r *runner) close() {
	r.stopWorking()
	r.cellSet.running.wait(context.Background())
}

// handOver leaves the running jobs to the next manager, and finishes placing or failing the others.
func (r *runner) handOver() {
	r.stopWatching()
	defer time.AfterFunc(handoverTimeout, r.stopWorking).Stop()
	if !r.jobs.wait(r.manager.waiting) {
		moment, cancel := context.WithTimeout(context.Background(), quitTimeout)
		defer cancel()
		r.jobs.wait(moment)
	}
}

func (r *runner) newSlot() *slot { return r.manager.slots.newSlot(r.key, r.Limit) }
