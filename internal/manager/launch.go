package manager

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

// launchState is what it takes to plan and place a new job, perhaps in several cells in turn.
type launchState struct {
	answer gitlab.Answer
	// input is set from jobAssigned on, and plan is the latest that the job has had.
	input    planner.Input
	plan     *job.Plan
	preamble preamble
	// phaseBegan is when the phase of berth_job_start_seconds began that the job is in.
	phaseBegan time.Time
}

// assign is the step from jobAccepted. It makes sure that the job has a slot and a cell, and fetches its secrets.
func (j *managedJob) assign() jobState {
	err := j.waitForRoom()
	if err == nil {
		err = j.loadInput()
	}
	if err != nil {
		j.outcome = j.outcomeOf(err)
		return jobEnded
	}
	return jobAssigned
}

// waitForRoom waits for a slot and for a cell's limit. It returns at once, unless the job came by a request whose permit was released early.
// Only this process knows of the job, so a manager that is stopping runs it with or without room.
func (j *managedJob) waitForRoom() error {
	r := j.runner
	ctx, cancel := j.contextUntil(phaseStopping)
	defer cancel()
	j.slot.acquire(ctx, jobPriority)
	if j.reservation.isReleased() {
		if fresh, _ := r.reserve(ctx, anyCell); fresh != nil {
			j.moveTo(fresh)
			j.setState(jobAccepted) // shows the new cell
		}
		if !j.reservation.assignWithinLimit(ctx) {
			r.limiter.updateCells(j.reservation.assignToJobLocked)
		}
	}
	if failure := executor.StopCause(j.ctx); failure != nil {
		return failure
	}
	j.slot.forceAcquire()
	return nil
}

// plan is the step from jobAssigned. It plans the job for its cell, and writes the first lines of its log.
func (j *managedJob) plan() jobState {
	r := j.runner
	c := j.reservation.cell
	l := j.launch
	l.phaseBegan = time.Now()
	l.input.Record.ConcurrentIDs, j.freeIDs = r.manager.concurrentIDs.allocate(r.key.owner, l.input.Payload.JobInfo.ProjectID, c.executor.UsedConcurrentIDs())
	plan, err := c.plan(j.ctx, c.localize(l.input))
	if err != nil {
		j.outcome = j.outcomeOf(err)
		return jobNeverRan
	}
	l.plan = plan
	j.record = plan.Record
	j.addToPreamble(r.firstLines(plan, c, l.preamble.isEmpty()))

	// The phase "plan" is counted once. After a failover, planning is part of "place".
	if j.failover.moves == 0 {
		l.phaseBegan = j.record.Accepted
		j.endStartPhase(startPhasePlan)
	}
	return jobPlanned
}

// place is the step from jobPlanned. It gives the job to its cell's executor.
func (j *managedJob) place() jobState {
	c := j.reservation.cell
	plan := j.launch.plan
	cancelDeadline := j.failBeforeHandoverEnds()
	placement, err := c.executor.Place(j.ctx, executor.Order{
		Plan:        plan,
		Reservation: j.reservation.inExecutor,
		Try:         j.failover.moves,
		Move:        j.reserveBetterCell,
		Log:         j.addPreambleLine,
		Replan: func(executorInfo planner.ExecutorInfo) error {
			return c.replan(j.ctx, c.localize(j.launch.input), executorInfo, plan)
		},
	})
	cancelDeadline()
	j.reservation.releaseInExecutor()
	if err != nil {
		j.outcome = j.outcomeOf(err)
		return jobNeverRan
	}
	j.placement = placement
	j.endStartPhase(startPhasePlace)
	return jobPlaced
}

// failBeforeHandoverEnds fails the job shortly before its manager exits, unless cancel is called first.
// No other manager can adopt a job that is not placed, so it would otherwise hang in GitLab.
func (j *managedJob) failBeforeHandoverEnds() (cancel func()) {
	ctx, cancelWait := context.WithCancel(j.ctx)
	unregister := context.AfterFunc(j.runner.shutdown.until(phaseHandingOver), func() {
		if backoff.Sleep(ctx, handoverTimeout-handoverReportTime) {
			failure := job.Failf(gitlab.SystemFailure, "the runner's manager was stopped while the job was waiting to be placed")
			j.stop(failure.WithCause(job.CauseManagerStopped))
		}
	})
	return func() {
		unregister()
		cancelWait()
	}
}

// waitForEnd is the step from jobPlaced. It sets jobRunning when the agent runs, and returns when the job ends or is handed over.
func (j *managedJob) waitForEnd() jobState {
	unregister := j.stopAtHandover()
	defer unregister()
	outcome, ended := j.placement.Wait(j.ctx, func() {
		if j.state != jobRunning {
			j.agentStarted()
			j.setState(jobRunning)
			j.endLaunch()
		}
	})
	if !ended {
		j.log.Info("Job left running for the next manager")
		return jobHandedOver
	}
	if outcome.Reported {
		j.endLaunch() // a short job can be over before its executor shows that it has begun
	}
	j.outcome = outcome
	if j.canFailOver() || executor.RetrierOf(j.placement) != nil {
		return jobNeverRan
	}
	j.endInCell()
	return jobEnded
}

// stopAtHandover ends the job's context without a failure when its manager hands over, unless unregister is called first.
func (j *managedJob) stopAtHandover() (unregister func() bool) {
	return context.AfterFunc(j.runner.shutdown.until(phaseHandingOver), func() { j.stop(nil) })
}

// canFailOver reports whether the job's executor proves that none of its code ran, and this manager can plan it for another cell.
// An adopted job has no payload here, so only its own executor can place it again.
func (j *managedJob) canFailOver() bool { return j.launch != nil && j.placement.NeverRan() }

// endLaunch records that a new job's agent has started, after which the job cannot be placed again.
func (j *managedJob) endLaunch() {
	if j.launch == nil {
		return
	}
	j.reservation.recordStart()
	j.endStartPhase(startPhaseStart)
	j.launch = nil
}

// endInCell records the job's outcome as its last in its cell. The circuit breaker counts a job once, however many tries it had there.
func (j *managedJob) endInCell() {
	if j.placement != nil {
		j.status.Node = cmp.Or(j.placement.Node(), j.status.Node)
	}
	j.reservation.releaseInExecutor()
	// The cell is not blamed for a job that left it for one with room, or that another manager placed.
	leftForRoom := j.launch != nil && j.failover.next != nil
	if !leftForRoom && !j.isAdopted {
		j.reservation.recordOutcome(j.outcome)
	}
}

// endStartPhase records how long a phase of berth_job_start_seconds took, and begins the next.
func (j *managedJob) endStartPhase(phase string) {
	j.runner.metrics.startPhaseEnded(j.reservation.name, phase, time.Since(j.launch.phaseBegan))
	j.launch.phaseBegan = time.Now()
}

// outcomeOf returns the outcome of a job for which a step has failed. If the job was stopped, that is the cause rather than err.
func (j *managedJob) outcomeOf(err error) job.Outcome {
	return job.Outcome{Failure: cmp.Or(executor.StopCause(j.ctx), job.AsFailure(err))}
}

// contextUntil returns a context that ends when the job is stopped, or when its runner reaches the phase.
func (j *managedJob) contextUntil(phase shutdownPhase) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(j.ctx)
	unregister := context.AfterFunc(j.runner.shutdown.until(phase), cancel)
	return ctx, func() {
		unregister()
		cancel()
	}
}
