package hostagent

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/localjob"
)

// jobRunner runs the instance executor's jobs. Only the goroutine that handles requests uses it.
type jobRunner struct {
	// untilExit ends when the host agent exits, which leaves its jobs to the next.
	untilExit context.Context
	// store is opened on first use.
	store   func() (*localjob.Store, error)
	watched map[int64]*watchedJob
}

// watchedJob is a job that this host agent waits for. Its outcome is nil until it has ended.
type watchedJob struct {
	*localjob.Job
	stop    context.CancelCauseFunc
	outcome atomic.Pointer[job.Outcome]
}

func newJobRunner(untilExit context.Context, dir string, owner job.Owner) *jobRunner {
	openStore := func() (*localjob.Store, error) {
		return localjob.Open(localjob.Options{StateDir: dir, Owner: owner, Log: slog.New(slog.DiscardHandler)})
	}
	return &jobRunner{untilExit: untilExit, store: sync.OnceValues(openStore), watched: map[int64]*watchedJob{}}
}

// start starts a job's agent, and watches it.
func (r *jobRunner) start(encodedPlan []byte) error {
	plan, err := job.DecodePlan(bytes.NewReader(encodedPlan))
	if err != nil {
		return err
	}
	store, err := r.store()
	if err != nil {
		return err
	}
	running, err := store.Start(plan)
	if err != nil {
		return err
	}
	r.watch(running)
	return nil
}

// watch waits for the job in the background.
func (r *jobRunner) watch(running *localjob.Job) {
	ctx, stop := context.WithCancelCause(r.untilExit)
	w := &watchedJob{Job: running, stop: stop}
	r.watched[running.Record().ID] = w
	go func() {
		if outcome, ended := running.Wait(ctx, func() {}); ended {
			w.outcome.Store(&outcome)
		}
	}()
}

// adopt watches the jobs that no host agent does. It returns the records of all that this one watches.
func (r *jobRunner) adopt() (records []job.Record, err error) {
	store, err := r.store()
	if err != nil {
		return nil, err
	}
	for _, running := range store.Adopt() {
		r.watch(running)
	}
	for _, w := range r.watched {
		records = append(records, w.Record())
	}
	return records, nil
}

// stop begins to stop a watched job.
func (r *jobRunner) stop(id int64, cause *job.Failure) {
	if w := r.watched[id]; w != nil && cause != nil {
		w.stop(cause)
	}
}

// remove deletes a watched job's record. Removing twice is harmless.
func (r *jobRunner) remove(id int64) error {
	w := r.watched[id]
	if w == nil {
		return nil
	}
	defer w.stop(nil)
	delete(r.watched, id)
	return w.Remove(r.untilExit)
}

// exists reports whether the job has a record on the machine, whichever host agent watches it.
func (r *jobRunner) exists(id int64) bool {
	store, err := r.store()
	return id != 0 && err == nil && store.HasJob(id)
}

// outcomes returns the value for State.Watched.
func (r *jobRunner) outcomes() map[int64]*job.Outcome {
	outcomes := map[int64]*job.Outcome{}
	for id, w := range r.watched {
		outcomes[id] = w.outcome.Load()
	}
	return outcomes
}
