package manager

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// unreachableTimeout is how long a start retries an address at which GitLab does not answer.
	unreachableTimeout = 3 * time.Second
	// restartTimeout replaces that once GitLab has answered with an error, since a GitLab that restarts may also be silent for a while.
	restartTimeout = time.Minute
	// handoverTimeout is how long a stopping manager works on the jobs that it is placing or failing.
	handoverTimeout = 20 * time.Second
	// handoverReportTime is the part of that which is kept for failing a job that could not be placed.
	handoverReportTime = 5 * time.Second
	// quitTimeout is handoverTimeout for a manager that quits. It is enough to place a job that has just arrived, or else to journal or fail it.
	quitTimeout = placeGracePeriod + time.Second
)

// runner is a [[runners]] entry that has started. It requests jobs, and runs them in its cells.
type runner struct {
	pollSettings
	key        runnerKey
	manager    *Manager
	limiter    *limiter
	log        *slog.Logger
	metrics    runnerMetrics
	gitlab     *gitlab.Client
	identity   gitlab.Identity
	pollers    *pollers
	jobs       taskGroup
	recovering recoveringJobs
	shutdown   *shutdown
	journal    fallbackJournal
	// reloaded is true once the cells have been given other settings.
	reloaded atomic.Bool
	// tokenExpiry is what GitLab said at the start. It is zero for a token that never expires.
	tokenExpiry time.Time

	sessionRefusals sessionRefusals

	mu      sync.Mutex
	cellSet reloadableSet[cellSettings]

	// The limiter's lock guards the rest.

	// cells are those that take jobs, and cellNames are all that the config has.
	cells     []*cell
	cellNames []string
	// pausedInConfig is true for the name of each cell that has paused = true there.
	pausedInConfig map[string]bool
	// openPermits back the job requests that are open.
	openPermits []*runnerPermit
}

// openRunner verifies the runner's token, and starts its cells. It fails if GitLab does not accept the token, or no cell can start.
// Cells that are all paused need not start, since their being down may be why. The runner drains when ctx ends.
func (m *Manager) openRunner(ctx context.Context, settings runnerSettings) (*runner, error) {
	r, err := m.newRunner(settings.pollSettings)
	if err != nil {
		return nil, err
	}
	id, err := r.verify(ctx)
	if err != nil {
		r.close()
		return nil, err
	}
	r.key = runnerKey{owner: job.NewOwner(r.gitlab.URL(), id), name: settings.Name}
	r.shutdown.advanceWhen(ctx, phaseDraining)
	r.shutdown.advanceWhen(m.shutdown.until(phaseStopping), phaseStopping)
	r.shutdown.advanceWhen(m.shutdown.until(phaseQuitting), phaseQuitting)

	r.setConfiguredCells(settings.Cells)
	err = r.cellSet.start(ctx, settings.Cells)
	if err != nil && (ctx.Err() != nil || !r.areAllPaused(settings.Cells)) {
		r.handOver() // a cell may have adopted jobs before ctx ended
		r.close()
		return nil, err
	}
	r.metrics.initCounters()
	return r, nil
}

func (m *Manager) newRunner(settings pollSettings) (*runner, error) {
	client, err := gitlab.NewClient(settings.Endpoint)
	if err != nil {
		return nil, err
	}
	if m.options.Dial != nil {
		client.DialWith(m.options.Dial)
	}
	r := &runner{
		pollSettings: settings,
		manager:      m,
		limiter:      m.limiter,
		log:          m.options.Log.With("runner", settings.Label),
		metrics:      runnerMetrics{m.metrics, m.jobStatus, settings.ShortToken, settings.Label, m.options.SystemID},
		gitlab:       client,
		identity:     gitlab.Identity{Token: settings.Token, SystemID: m.options.SystemID, Info: settings.Info},
		shutdown:     newShutdown(),
	}
	client.Observe(r.metrics.requestEnded)
	r.pollers = newPollers(r, r.RequestConcurrency, newPacer(r.CheckInterval, m.options.AnswerTimeout), r.log)
	r.cellSet = reloadableSet[cellSettings]{
		ctx:  r.shutdown.until(phaseDraining),
		open: r.openCell,
		newTroubleLog: func(cell cellSettings) *troubleLog {
			if cell.isImplicit() {
				return newStartTroubleLog(r.log, "Runner")
			}
			return newStartTroubleLog(r.cellLog(cell.Runner.Cell.Name), "Cell")
		},
		sameIdentity: sameCell,
	}
	return r, nil
}

// verify checks the token, and returns the runner's id. It waits for as long as GitLab answers that it is down,
// but only briefly for an address that is silent, or at which something else answers.
func (r *runner) verify(ctx context.Context) (int64, error) {
	var known gitlab.Runner
	deadline := time.Now().Add(unreachableTimeout)
	outage := troubleLog{log: r.log, message: "Waiting for GitLab", recoveryMessage: "GitLab is back"}
	worthRetrying := func(err error) bool {
		return (gitlab.Transient(err) || gitlab.Intercepted(err)) && time.Now().Before(deadline)
	}
	err := backoff.Retry(ctx, worthRetrying, func() (err error) {
		known, err = r.gitlab.Verify(ctx, r.identity)
		if gitlab.Transient(err) && gitlab.StatusCode(err) != 0 {
			outage.set(err)
			deadline = time.Now().Add(restartTimeout)
		}
		return err
	})
	switch {
	case gitlab.Forbidden(err):
		return 0, fmt.Errorf("GitLab does not accept the token: %w", err)
	case gitlab.StatusCode(err) == http.StatusForbidden:
		return 0, fmt.Errorf("a proxy or firewall refuses the request before GitLab sees the token: %w", err)
	case err != nil:
		return 0, err
	}
	outage.set(nil)
	r.tokenExpiry = known.TokenExpiresAt
	if !known.TokenExpiresAt.IsZero() && !r.TokenExpires {
		r.log.Warn("The token expires, and is not rotated, since the entry has no token_expires_at", "expires", known.TokenExpiresAt.UTC().Format(time.RFC3339))
	}
	// An old GitLab does not send the id, and an old config may lack it too.
	return cmp.Or(known.ID, r.ID, -int64(crc32.ChecksumIEEE([]byte(r.Token)))), nil
}

// updateInPlace adds, replaces and removes cells. Any other change needs a new runner.
func (r *runner) updateInPlace(settings runnerSettings) bool {
	if !reflect.DeepEqual(settings.pollSettings, r.pollSettings) {
		return false
	}
	r.setConfiguredCells(settings.Cells)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reloaded.Store(true)
	r.cellSet.reload(settings.Cells)
	return true
}

func (r *runner) setConfiguredCells(cells []cellSettings) {
	r.updateCells(func() {
		r.cellNames = nil
		r.pausedInConfig = map[string]bool{}
		for _, each := range cells {
			r.cellNames = append(r.cellNames, each.Runner.Cell.Name)
			r.pausedInConfig[each.Runner.Cell.Name] = each.Runner.Cell.Paused
		}
	})
}

// run requests jobs until ctx ends. It then waits for the last job, or hands the jobs over if the manager stops.
func (r *runner) run(ctx context.Context) {
	defer r.close()
	r.log.Info("Taking jobs", "url", r.gitlab.URL(), "executor", r.Info.Executor)
	go r.followPauses(ctx)
	r.pollers.start(ctx)
	if r.pollers.running.wait(r.shutdown.until(phaseQuitting)) {
		// A cell ends with its last job, and may adopt one until then.
		r.cellSet.running.wait(r.shutdown.until(phaseStopping))
	}
	r.handOver() // even after the last cell, since a job that starts over has none
}

// handOver leaves the placed jobs to the next manager, and waits until the others are placed, in the journal or failed.
func (r *runner) handOver() {
	r.shutdown.advance(phaseHandingOver)
	timeout := time.AfterFunc(handoverTimeout, func() { r.shutdown.advance(phaseClosed) })
	defer timeout.Stop()
	if r.jobs.wait(r.manager.shutdown.until(phaseQuitting)) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), quitTimeout)
	defer cancel()
	r.jobs.wait(ctx)
}

// close cancels all of the runner's work, and waits until its executors are closed.
func (r *runner) close() {
	r.shutdown.advance(phaseClosed)
	r.cellSet.running.wait(context.Background())
	r.journal.close()
	r.gitlab.Close()
}

// newSlot returns a slot that counts against this runner's limit, and is not acquired yet.
func (r *runner) newSlot() *slot { return r.limiter.newSlot(r.key, r.Limit) }
