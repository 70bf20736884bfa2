package intake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
	"github.com/berth-ci/berth/internal/status"
)

const (
	// expiredTokenTimeout is the time for one call on behalf of a job whose token has expired.
	expiredTokenTimeout = 5 * time.Second
	// maxRefusedAppends is how often an append is sent that a proxy or firewall turns down.
	maxRefusedAppends = 3
)

// supervisor is a job that this manager looks after.
type supervisor struct {
	runner *runner
	record job.Record
	gitlab *gitlab.Job
	log    *slog.Logger
	// shown is the job as the status has it.
	shown status.Job

	// ctx ends with a *job.Failure to stop the job, and otherwise to leave it.
	ctx      context.Context
	stop     context.CancelCauseFunc
	started  func()
	watchdog sync.WaitGroup
}

func (r *runner) newSupervisor(record job.Record, cell string) *supervisor {
	c := &supervisor{
		runner: r, record: record, gitlab: r.gitlab.Job(record.ID, record.Token),
		shown: status.Job{
			ID: record.ID, Name: record.Mask(record.Name), Stage: record.Mask(record.Stage),
			Project: record.Project, URL: record.Page(), Accepted: record.Accepted,
		},
	}
	c.moveTo(cell)
	c.ctx, c.stop = context.WithCancelCause(r.shutdown.until(phaseClosed))
	watch := watchdog{record: record, prepareTimeout: r.PrepareTimeout, update: c.gitlab.Update, stop: c.stop}
	c.started = watch.start(c.ctx, &c.watchdog)
	return c
}

func (c *supervisor) moveTo(cell string) {
	c.log = c.runner.log.With("job", c.record.ID, "project", c.record.Project)
	if cell != "" {
		c.log = c.log.With("cell", cell)
	}
	c.shown.Cell, c.shown.Node, c.shown.Size = cell, "", status.Size{}
	c.show(status.JobPlanning)
}

// show tells the status how far the job has come.
func (c *supervisor) show(phase status.JobPhase) {
	c.shown.Phase = phase
	c.runner.manager.history.setJob(c, c.shown)
}

// stopSupervising is the last that is done with a charge.
func (c *supervisor) stopSupervising() {
	c.close()
	c.runner.manager.history.removeJob(c)
}

func (c *supervisor) close() {
	c.stop(nil)
	c.watchdog.Wait()
}

// await waits for the job's end, and calls started once when its agent runs. It returns false if the job is left to another manager.
func (c *supervisor) await(placement executor.Placement, started func()) (job.Outcome, bool) {
	defer context.AfterFunc(c.runner.shutdown.until(phaseHandingOver), func() { c.stop(nil) })()
	c.shown.Size = status.Size(executor.SizeOf(placement))
	c.show(status.JobStarting)
	outcome, ended := placement.Wait(c.ctx, func() {
		if !c.shown.Running {
			c.started()
			c.shown.Running, c.shown.Node = true, placement.Node()
			c.shown.Size = status.Size(executor.SizeOf(placement))
			c.show(status.JobRunning)
			started()
		}
	})
	c.shown.Node = cmp.Or(placement.Node(), c.shown.Node)
	if !ended {
		c.log.Info("Job left running for the next manager")
	}
	// A short job can be over before its executor shows that it has begun.
	if outcome.Reported && !c.shown.Running {
		started()
	}
	return outcome, ended
}

// finish reports what the job's agent could not, and only then destroys its record. The placement may be nil.
func (c *supervisor) finish(outcome job.Outcome, placement executor.Placement) {
	if !c.report(outcome) || placement == nil {
		return
	}
	if err := placement.Remove(c.runner.shutdown.until(phaseClosed)); err != nil {
		c.log.Error("Job could not be cleared up", "error", err)
	}
}

// report makes sure that GitLab has a final state. It returns false if the manager had to go first.
func (c *supervisor) report(outcome job.Outcome) bool {
	c.stopSupervising()
	took := time.Since(c.record.Accepted)
	failure := outcome.Failure
	c.runner.metrics.jobEnded(c.shown.Cell, outcome, took)
	log := c.log.With("duration", took.Round(time.Millisecond))
	if c.shown.Node != "" {
		log = log.With("node", c.shown.Node)
	}
	if failure == nil {
		log.Info("Job succeeded")
		return true
	}
	level := slog.LevelWarn
	if failure.Reason == gitlab.ScriptFailure || failure.Reason == gitlab.UnknownFailure {
		level = slog.LevelInfo
	}
	log.Log(c.runner.shutdown.until(phaseClosed), level, "Job failed", "reason", failure.Reason, "cause", failure.Why(), "detail", c.record.Mask(failure.Message))
	if failure.Why() != job.CauseCanceled {
		c.runner.manager.history.addFailure(c.runner.Label, status.Failure{Job: c.shown, Cause: string(failure.Why()), System: failure.BlamesPlace(), Ended: time.Now()})
	}
	if outcome.Reported {
		return true
	}

	var verdict bytes.Buffer
	jobLog := joblog.New(&verdict, c.record.LogOptions())
	if c.shown.Running {
		jobLog.AvoidCoverageMatches()
	}
	jobLog.Errorf("%s", failure.Verdict())
	c.append(verdict.Bytes())
	ctx, cancel := c.reporting()
	defer cancel()
	if err := c.gitlab.Finish(ctx, c.record.FinalUpdate(failure)); err != nil {
		log.Error("Job's failure could not be reported", "error", err)
	}
	return c.runner.shutdown.until(phaseClosed).Err() == nil
}

// reporting lasts as long as the job's token, and allows one try after: that is what makes GitLab drop an expired job.
func (c *supervisor) reporting() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.runner.shutdown.until(phaseClosed), max(time.Until(c.record.TokenExpiry()), expiredTokenTimeout))
}

// append adds to the end of the log. The caller must be its only writer.
func (c *supervisor) append(text []byte) {
	ctx, cancel := c.reporting()
	defer cancel()
	appendAt := func(offset int64, text []byte) (size int64, err error) {
		err = backoff.Retry(ctx, gitlab.Recoverable, func() (err error) {
			size, err = c.appendDespiteRefusals(ctx, offset, text)
			return err
		})
		return size, err
	}
	offset, err := appendAt(0, nil)
	// An agent's last append may still have been on its way.
	for tries := 0; err == nil; tries++ {
		var size int64
		size, err = appendAt(offset, text)
		if err == nil && size == offset+int64(len(text)) {
			return
		}
		offset = size
		if tries == 5 {
			err = errors.New("something else keeps writing to it")
		}
	}
	if !gitlab.Ended(err) {
		c.log.Warn("Job's log could not be added to", "error", err)
	}
}

// appendDespiteRefusals returns the size of GitLab's log. It repeats a refused append, but does not wait out an outage.
func (c *supervisor) appendDespiteRefusals(ctx context.Context, offset int64, text []byte) (size int64, err error) {
	tries := 0
	err = backoff.Retry(ctx, func(err error) bool { return gitlab.Refused(err) && tries < maxRefusedAppends }, func() error {
		tries++
		reply, err := c.gitlab.AppendLog(ctx, offset, text, c.record.DebugTrace)
		size = reply.LogSize
		return err
	})
	return size, err
}
