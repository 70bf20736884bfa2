package keeper

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/job"
)

// SlotFor returns the slot that a job takes.
func SlotFor(record job.Record) Slot {
	return Slot{Job: record.ID, Seat: record.Seat, Until: record.TokenExpiry().UTC()}
}

// jobs is the shell executor, worked from afar.
type jobs struct {
	// serving ends with the keeper, which leaves the jobs to the next.
	serving  context.Context
	executor func() (*shell.Executor, error)
	watched  map[int64]*watch
}

type watch struct {
	executor.Placement
	stop    context.CancelCauseFunc
	outcome atomic.Pointer[job.Outcome]
}

func newJobs(serving context.Context, dir string, owner job.Owner) *jobs {
	openExecutor := func() (*shell.Executor, error) {
		settings := executor.Settings{Runner: &config.Runner{}, Owner: owner, Log: slog.New(slog.DiscardHandler)}
		return shell.Open(settings, shell.Options{StateDir: dir})
	}
	return &jobs{serving: serving, executor: sync.OnceValues(openExecutor), watched: map[int64]*watch{}}
}

func (j *jobs) start(encodedPlan []byte) error {
	plan, err := job.DecodePlan(bytes.NewReader(encodedPlan))
	if err != nil {
		return err
	}
	host, err := j.executor()
	if err != nil {
		return err
	}
	placement, err := host.Place(j.serving, executor.Order{Plan: plan})
	if err != nil {
		return err
	}
	j.watch(placement)
	return nil
}

func (j *jobs) watch(placement executor.Placement) {
	ctx, stop := context.WithCancelCause(j.serving)
	w := &watch{Placement: placement, stop: stop}
	j.watched[placement.Record().ID] = w
	go func() {
		if outcome, ended := placement.Wait(ctx, func() {}); ended {
			w.outcome.Store(&outcome)
		}
	}()
}

func (j *jobs) adopt() (records []job.Record, err error) {
	host, err := j.executor()
	if err != nil {
		return nil, err
	}
	for _, placement := range host.Adopt(j.serving) {
		j.watch(placement)
	}
	for _, w := range j.watched {
		records = append(records, w.Record())
	}
	return records, nil
}

func (j *jobs) stop(id int64, cause *job.Failure) {
	if w := j.watched[id]; w != nil && cause != nil {
		w.stop(cause)
	}
}

func (j *jobs) remove(id int64) error {
	w := j.watched[id]
	if w == nil {
		return nil
	}
	defer w.stop(nil)
	delete(j.watched, id)
	return w.Remove(j.serving)
}

func (j *jobs) exists(id int64) bool {
	host, err := j.executor()
	return id != 0 && err == nil && host.Holds(id)
}

func (j *jobs) outcomes() map[int64]*job.Outcome {
	outcomes := map[int64]*job.Outcome{}
	for id, w := range j.watched {
		outcomes[id] = w.outcome.Load()
	}
	return outcomes
}
