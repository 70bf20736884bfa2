package manager

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/jobstop"
)

const (
	// quickStepTime is for a step that seldom has to wait or make a call. If it takes longer than this, the job is saved to the journal.
	quickStepTime = 15 * time.Millisecond
	// usualPlaceTime is the same limit for an executor's Place, in case it is slow although the executor expects no wait.
	usualPlaceTime = 500 * time.Millisecond
)

// launchState is what it takes to plan and place a new job, perhaps in several cells in turn.
type launchState struct {
	answer gitlab.Answer
	// input is set from jobAssigned on, and plan is the latest that the job has had.
	input planner.Input
	plan  *job.Plan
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
		return j.endOrHandOver()
	}
	return jobAssigned
}

// waitForRoom waits for a slot and for a cell's limit. It returns at once, unless the job came by a request whose permit was released early.
// There may be no journal, so a manager that is stopping runs the job with or without room.
func (j *managedJob) waitForRoom() error {
	r := j.runner
	ctx, cancel := j.contextUntil(phaseStopping)
	defer cancel()
	if j.reservation.isReleased() {
		stop := j.watchSlowStep(quickStepTime, job.Delay{For: "another job to end", Detail: "concurrent or a limit is reached", Cause: job.CauseNoCapacity})
		defer stop()
		j.slot.acquire(ctx, jobPriority)
		if fresh, _ := r.reserve(ctx, anyCell); fresh != nil {
			j.moveTo(fresh)
			j.setState(jobAccepted) // shows the new cell
		}
		if !j.reservation.assignWithinLimit(ctx) {
			r.updateCells(j.reservation.assignToJobLocked)
		}
	}
	if failure := jobstop.Cause(j.ctx); failure != nil {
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
	plan, err := j.planWithCaches(c.localize(l.input))
	if err != nil {
		j.outcome = j.outcomeOf(err)
		return jobNeverRan
	}
	l.plan = plan
	j.record = plan.Record
	j.addExecutorSection(plan)

	// The phase "plan" is counted once. After a failover, planning is part of "place".
	if j.failover.moves == 0 {
		l.phaseBegan = j.record.Accepted
		j.endStartPhase(startPhasePlan)
	}
	return jobPlanned
}

// place is the step from jobPlanned. It gives the job to its cell's executor.
func (j *managedJob) place() jobState {
	stop := j.watchSlowStep(usualPlaceTime, job.Delay{For: "its executor to answer"})
	placement, err := j.confirmAndPlace()
	stop()
	j.reservation.releaseInExecutor()
	j.reservation.inExecutor = nil
	if err != nil {
		j.outcome = j.outcomeOf(err)
		return jobNeverRan
	}
	j.placement = placement
	j.endStartPhase(startPhasePlace)
	return j.markPlaced()
}

func (j *managedJob) confirmAndPlace() (executor.Placement, error) {
	c := j.reservation.cell
	if !c.hasOwnJournal { // an executor checks its own Lease, and can move the job while that is in doubt
		if err := j.confirmOwnership(j.ctx); err != nil {
			return nil, err
		}
	}
	return c.executor.Place(j.ctx, executor.PlaceRequest{
		Plan:        j.launch.plan,
		Reservation: j.reservation.inExecutor,
		Failovers:   j.failover.moves,
		Move:        j.reserveBetterCell,
		Confirm:     j.confirmOwnership,
		Log:         j.addPreambleLine,
		Observer:    j,
		Replan:      j.replan,
	})
}

// markPlaced takes a job that its executor has just recorded out of the journal, and only then sends the first lines of its log.
func (j *managedJob) markPlaced() jobState {
	j.setState(jobPlaced)
	if j.placement.IsRecorded() {
		j.deleteFromJournal()
		j.sendPreamble()
	}
	return jobPlaced
}

// waitForEnd is the step from jobPlaced. It sets jobRunning when the agent runs, and returns when the job ends or is handed over.
func (j *managedJob) waitForEnd() jobState {
	unregister := j.stopAtHandover()
	defer unregister()
	outcome, ended := j.placement.Wait(j.ctx, j)
	if !ended {
		if j.runner.shutdown.reached(phaseHandingOver) { // otherwise another manager has it already
			j.log.Info("Job left running for the next manager")
		}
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
	if !j.placement.IsRecorded() {
		return j.endOrHandOver() // the next manager can tell whether it has started
	}
	return jobEnded
}

// Started implements executor.Observer.
func (j *managedJob) Started() {
	if j.state != jobRunning {
		j.agentStarted()
		j.setState(jobRunning)
		j.deleteFromJournal() // it is still there if the reply to its start was lost
		j.endLaunch()
	}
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
	j.preamble = preamble{}
}

// endInCell records the job's outcome as its last in its cell. The circuit breaker counts a job once, however many tries it had there.
func (j *managedJob) endInCell() {
	if j.placement != nil {
		j.status.Node = cmp.Or(j.placement.Node(), j.status.Node)
		j.recordSize()
	}
	j.reservation.releaseInExecutor()
	leftForRoom := j.launch != nil && j.failover.next != nil
	// The cell is not blamed for a job that left it for one with room, or that another manager placed.
	// Nor for one that ran out of time, since a job's author can set any timeout.
	wasStopped := jobstop.Cause(j.ctx) != nil && !j.outcome.Reported
	if !leftForRoom && !wasStopped && j.origin != originAdopted {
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
	return job.Outcome{Failure: cmp.Or(jobstop.Cause(j.ctx), job.AsFailure(err))}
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
