package manager

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

// jobState is how far a managedJob has come.
//
//	Accepted ─▶ Assigned ─▶ Planned ─▶ Placed ─▶ Running ─▶ Ended ─▶ Reported ─▶ Removed
//	             ▲    │        │        │ ▲                   ▲
//	             │    ▼        ▼        ▼ │                   │
//	             └─────────── NeverRan ───────────────────────┘
//
// A new job begins as Accepted, and an adopted one as Placed. Any state before Ended can lead straight to it.
// NeverRan leads to Placed for another try in the same cell, and to Assigned for another cell.
// Placed, Running and Ended lead to HandedOver if the manager stops.
//
// Before Placed, only this process knows of the job. From then on the executor has its record, and another manager can adopt it.
// While the job is Placed or Running, only its agent may write its log.
type jobState int

const (
	// jobAccepted has come from GitLab, which cannot take it back. Whatever is wrong with it, it is run or failed.
	jobAccepted jobState = iota
	// jobAssigned has a slot, a cell and its secrets.
	jobAssigned
	// jobPlanned has a plan for its cell. It may have to wait there for quota or a machine.
	jobPlanned
	// jobPlaced is in its executor, and its agent has not been seen to run.
	jobPlaced
	// jobRunning has an agent that runs.
	jobRunning
	// jobNeverRan has failed in its cell, with proof that none of its code ran. Only such a job is ever placed again.
	jobNeverRan
	// jobEnded has an outcome, which GitLab may not know yet.
	jobEnded
	// jobReported needs nothing more sent to GitLab.
	jobReported
	// jobRemoved is final: the job has been cleaned up, as far as its executor could.
	jobRemoved
	// jobHandedOver is final: the job stays in its executor, for the next manager to adopt.
	jobHandedOver
)

// managedJob is a job that this manager looks after, whether it has requested or adopted it.
// One goroutine runs it. Others only call stop.
type managedJob struct {
	runner    *runner
	state     jobState
	isAdopted bool
	record    job.Record
	gitlab    *gitlab.Job
	log       *slog.Logger
	// status is the job as the manager's status shows it.
	status status.Job

	slot        *slot
	reservation *cellReservation
	// freeIDs frees the concurrent ids that the job has in its cell. It is nil while it has none from this manager.
	freeIDs func()

	// launch is nil for an adopted job. It is dropped once the agent runs, since a payload can be large.
	launch   *launchState
	failover failoverState
	// placement is nil unless the job is in its cell's executor.
	placement executor.Placement
	// outcome is set in the states from jobNeverRan to jobRemoved.
	outcome job.Outcome

	// ctx ends with a *job.Failure as its cause to fail the job, and with any other to hand it over.
	ctx  context.Context
	stop context.CancelCauseFunc
	// agentStarted tells the watchdog that the agent runs, and watchdogRunning waits for the watchdog's end.
	agentStarted    func()
	watchdogRunning sync.WaitGroup
}

// acceptJob runs, in the background, the job that a request has brought. The job takes over the permit's slot and reservation.
func (r *runner) acceptJob(answer gitlab.Answer, permit *runnerPermit) {
	j := &managedJob{
		runner:      r,
		state:       jobAccepted,
		record:      job.NewRecord(answer.Job, r.gitlab.URL(), time.Now()),
		slot:        permit.slot,
		reservation: permit.reservation,
		launch:      &launchState{answer: answer},
	}
	r.metrics.jobAccepted(answer.Job.JobInfo)
	r.jobs.start(j.run)
}

// adoptJob looks after, in the background, a job that has lost its manager. It counts against the limits at once, even past them.
func (c *cell) adoptJob(placement executor.Placement) {
	r := c.runner
	record := placement.Record()
	j := &managedJob{
		runner:      r,
		state:       jobPlaced,
		isAdopted:   true,
		record:      record,
		slot:        r.newSlot(),
		reservation: c.reserveForAdopted(record),
		placement:   placement,
	}
	j.slot.forceAcquire()
	r.jobs.start(j.run)
}

// run takes the job through its states, to a final one. Each step returns the next state.
// The steps up to waitForEnd are in launch.go, retryOrFailOver is in failover.go, and report and remove are in finish.go.
func (j *managedJob) run() {
	j.startSupervising()
	defer j.release()
	for {
		switch j.state {
		case jobAccepted:
			j.setState(j.assign())
		case jobAssigned:
			j.setState(j.plan())
		case jobPlanned:
			j.setState(j.place())
		case jobPlaced, jobRunning:
			j.setState(j.waitForEnd())
		case jobNeverRan:
			j.setState(j.retryOrFailOver())
		case jobEnded:
			j.setState(j.report())
		case jobReported:
			j.remove()
			j.setState(jobRemoved)
		case jobRemoved, jobHandedOver:
			return
		}
	}
}

// setState moves to the state, and shows it in the manager's status. The states after jobRunning have no phase there.
func (j *managedJob) setState(state jobState) {
	j.state = state
	switch state {
	case jobAccepted, jobAssigned:
		j.status.Phase = status.JobPlanning
	case jobPlanned:
		j.status.Phase = status.JobPlacing
	case jobPlaced:
		j.status.Phase = status.JobStarting
		j.status.Size = status.Size(executor.SizeOf(j.placement))
	case jobRunning:
		j.status.Phase = status.JobRunning
		j.status.Size = status.Size(executor.SizeOf(j.placement))
		j.status.Node = j.placement.Node()
		j.status.Running = true
	default:
		return
	}
	j.runner.manager.history.setJob(j, j.status)
}

// startSupervising shows the job in the manager's log and status, and starts its watchdog.
func (j *managedJob) startSupervising() {
	r := j.runner
	j.gitlab = r.gitlab.Job(j.record.ID, j.record.Token)
	j.status = status.Job{
		ID:       j.record.ID,
		Name:     j.record.Mask(j.record.Name),
		Stage:    j.record.Mask(j.record.Stage),
		Project:  j.record.Project,
		URL:      j.record.WebURL(),
		Accepted: j.record.Accepted,
	}
	j.showCell()
	j.setState(j.state)
	if j.isAdopted {
		j.log.Info("Job adopted")
	} else {
		j.log.Info("Job accepted")
	}

	j.ctx, j.stop = context.WithCancelCause(r.shutdown.until(phaseClosed))
	w := jobWatchdog{record: j.record, prepareTimeout: r.PrepareTimeout, update: j.gitlab.Update, stop: j.stop}
	j.agentStarted = w.start(j.ctx, &j.watchdogRunning)
}

// stopSupervising stops the watchdog, and takes the job out of the manager's status. It may be called twice.
func (j *managedJob) stopSupervising() {
	j.stop(nil)
	j.watchdogRunning.Wait()
	j.runner.manager.history.removeJob(j)
}

// showCell puts the name of the job's cell in its log lines and status.
func (j *managedJob) showCell() {
	name := j.reservation.name
	j.log = j.runner.log.With("job", j.record.ID, "project", j.record.Project)
	if name != "" {
		j.log = j.log.With("cell", name)
	}
	j.status.Cell = name
	j.status.Node = ""
	j.status.Size = status.Size{}
}

// moveTo gives up all that the job has in its cell, for a reservation in another.
func (j *managedJob) moveTo(reservation *cellReservation) {
	j.leaveCell()
	j.reservation = reservation
	j.placement = nil
	j.outcome = job.Outcome{}
	j.showCell()
}

func (j *managedJob) leaveCell() {
	if j.freeIDs != nil {
		j.freeIDs()
		j.freeIDs = nil
	}
	j.reservation.release()
}

// release gives back all that a job in a final state still holds.
func (j *managedJob) release() {
	j.stopSupervising()
	j.failover.releaseNext()
	j.leaveCell()
	j.slot.release()
}
