package manager

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/iolock"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
	"github.com/berth-ci/berth/internal/session"
	"github.com/berth-ci/berth/internal/status"
)

// jobState is how far a managedJob has come.
//
//	Orphaned ─▶ Accepted ─▶ Assigned ─▶ Planned ─▶ Placed ─▶ Running ─▶ Ended ─▶ Reported ─▶ Removed
//	                         ▲    │        │        │ ▲                   ▲
//	                         │    ▼        ▼        ▼ │                   │
//	                         └─────────── NeverRan ───────────────────────┘
//
// A new job begins as Accepted, an adopted one as Placed, and one from a journal as Orphaned. Any state before Ended can lead straight to it.
// NeverRan leads to Placed for another try in the same cell, and to Assigned for another cell.
// Any state leads to HandedOver if the manager stops, and through OwnershipLost if other managers may have taken it for dead.
//
// The executor has the job's record from Placed until Removed. A job that has to wait without one is saved to the journal.
// While the job is Running, only the agent writes its log.
type jobState int

const (
	// jobOrphaned has come from a journal, and may have been placed or reported since its entry was written.
	jobOrphaned jobState = iota
	// jobAccepted has come from GitLab, which cannot take it back. Whatever is wrong with it, it is run or failed.
	jobAccepted
	// jobAssigned has a slot, a cell and its secrets.
	jobAssigned
	// jobPlanned has a plan for its cell. It may have to wait there for quota or a machine.
	jobPlanned
	// jobPlaced is in its executor. Its agent may have started on the checkout, but has not been seen to take over the log.
	jobPlaced
	// jobRunning has an agent that writes the log, and that may have run the job's code.
	jobRunning
	// jobNeverRan has failed in its cell, with proof that none of its code ran. Only such a job is ever placed again.
	jobNeverRan
	// jobEnded has an outcome, which GitLab may not know yet.
	jobEnded
	// jobReported needs nothing more sent to GitLab.
	jobReported
	// jobOwnershipLost may be another manager's by now, so this one says and does nothing more about it.
	jobOwnershipLost
	// jobRemoved is final: the job has been cleaned up, as far as its executor could.
	jobRemoved
	// jobHandedOver is final: the job stays in its executor or its journal, for the next manager.
	jobHandedOver
)

// jobOrigin is how this manager came by a job.
type jobOrigin int

const (
	// originRequest came with a job request.
	originRequest jobOrigin = iota
	// originAdopted came from its executor.
	originAdopted
	// originJournal came from a journal.
	originJournal
	// originMemory was in no journal when its cell was taken over.
	originMemory
)

// managedJob is a job that this manager looks after, whether it has requested or adopted it.
// It is its executor's Observer.
//
// One goroutine runs it. Others call stop and currentDelay, and during a slow step those methods that take mu.
type managedJob struct {
	runner *runner
	state  jobState
	origin jobOrigin
	record job.Record
	gitlab *gitlab.Job
	log    *slog.Logger
	// status is the job as the manager's status shows it, with its timeline.
	status status.JobDetail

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
	// session is the job's web terminal, or nil.
	session *session.Session

	// mu keeps the job's own goroutine and the timers of a slow step apart. It is held for the brief writes to the journal and the log.
	mu       iolock.Mutex
	preamble preamble
	delayLog delayLog
	// journal has the job's entry, or may have it. It is nil if there is none.
	journal journal.Journal
	// delay is what the job waits for, and unmaskedDetail its Detail as it was reported.
	delay          atomic.Pointer[job.Delay]
	unmaskedDetail string

	// ctx ends with a *job.Failure as its cause to fail the job, and with any other to hand it over.
	ctx  context.Context
	stop context.CancelCauseFunc
	// agentStarted tells the watchdog that the agent runs, and watchdogRunning waits for the watchdog's end.
	agentStarted    func()
	watchdogRunning sync.WaitGroup
	// unfollowCell and cancelInterrupt undo followCell and interruptAtHandover.
	unfollowCell, cancelInterrupt func() bool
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
		session:     r.openSession(answer),
	}
	r.metrics.jobAccepted(answer.Job.JobInfo, &permit.reservation.cell.Runner.Monitoring)
	r.jobs.start(j.run)
	r.manager.options.single.countAccepted(r.manager)
}

// adoptJob looks after, in the background, a job that has lost its manager. It counts against the limits at once, even past them.
func (c *cell) adoptJob(placement executor.Placement) {
	r := c.runner
	record := placement.Record()
	j := &managedJob{
		runner:      r,
		state:       jobPlaced,
		origin:      originAdopted,
		record:      record,
		slot:        r.newSlot(),
		reservation: c.reserveForAdopted(record),
		placement:   placement,
	}
	j.slot.forceAcquire()
	r.jobs.start(j.run)
}

// run takes the job through its states, to a final one.
func (j *managedJob) run() {
	j.begin()
	defer j.runner.manager.options.single.track(j)()
	defer j.release()
	next := j.state
	for next != jobRemoved && next != jobHandedOver {
		if j.isTakenOver(next) {
			next = jobOwnershipLost
		}
		j.setState(next)
		next = j.step()
	}
	j.setState(next)
}

// step does what the job's state calls for, and returns the next state.
// The steps from assign to waitForEnd are in launch.go, retryOrFailOver is in failover.go, and report and remove are in finish.go.
func (j *managedJob) step() jobState {
	switch j.state {
	case jobOrphaned:
		return j.recover()
	case jobAccepted:
		return j.assign()
	case jobAssigned:
		return j.plan()
	case jobPlanned:
		return j.place()
	case jobPlaced, jobRunning:
		return j.waitForEnd()
	case jobNeverRan:
		return j.retryOrFailOver()
	case jobEnded:
		return j.report()
	case jobReported:
		return j.remove()
	case jobOwnershipLost:
		return j.letGo()
	case jobRemoved, jobHandedOver:
	}
	return j.state
}

func (j *managedJob) setState(state jobState) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state = state
	j.recordState()
	j.updateSession()
	j.showStatus()
}

// begin gives the job its context and its log. An orphan is supervised only once it is known to be this manager's.
func (j *managedJob) begin() {
	r := j.runner
	j.gitlab = r.gitlab.Job(j.record.ID, j.record.Token)
	j.ctx, j.stop = context.WithCancelCause(r.shutdown.until(phaseClosed))
	j.beginStatus()
	j.showCell()
	j.followCell()
	j.cancelInterrupt = j.interruptAtHandover()
	// The fallback journal is quicker than a container or a machine, so a new job goes there at once.
	// On Kubernetes, writing to the journal is as slow as creating the pod, so only a job that has to wait is written.
	if j.state == jobAccepted && !j.reservation.cell.hasOwnJournal {
		j.putInJournal()
	}
	if j.state != jobOrphaned {
		j.startSupervising()
	}
}

// startSupervising shows the job in the manager's log, and starts its watchdog.
func (j *managedJob) startSupervising() {
	switch j.origin {
	case originRequest:
		j.log.Info("Job accepted")
	case originAdopted:
		j.log.Info("Job adopted")
	case originJournal:
		j.log.Info("Job recovered from the journal")
	case originMemory:
	}
	w := jobWatchdog{record: j.record, prepareTimeout: j.runner.PrepareTimeout, update: j.gitlab.Update, delay: j.currentDelay, stop: j.stopUnlessTakenOver}
	j.agentStarted = w.start(j.ctx, &j.watchdogRunning)
}

// stopSupervising stops the watchdog, and takes the job out of the manager's status. It may be called twice.
func (j *managedJob) stopSupervising() {
	j.stop(nil)
	j.watchdogRunning.Wait()
	j.runner.manager.jobStatus.removeJob(j)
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
	j.status.Requests = status.Size{}
}

// moveTo gives up all that the job has in its cell, for a reservation in another.
func (j *managedJob) moveTo(reservation *cellReservation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	left := j.reservation
	j.reservation = reservation
	j.placement = nil
	j.outcome = job.Outcome{}
	j.showCell()
	if j.journal != nil && j.journal != reservation.cell.journal {
		// The entry moves while the cell that the job leaves is still open. If the old one outlives this, the longer log shows that it is stale.
		if j.preamble.isPending() {
			j.sendPreambleLocked() // which writes the entry first
		} else {
			j.putInJournalLocked()
		}
	}
	j.leaveCell(left)
	j.followCell()
}

func (j *managedJob) leaveCell(reservation *cellReservation) {
	j.unfollowCell()
	if j.freeIDs != nil {
		j.freeIDs()
		j.freeIDs = nil
	}
	reservation.release()
}

// release gives back all that a job in a final state still holds.
func (j *managedJob) release() {
	j.stopSupervising()
	j.cancelInterrupt()
	if j.state == jobHandedOver {
		j.releaseInJournal()
	} else {
		j.deleteFromJournal()
	}
	j.failover.releaseNext()
	j.leaveCell(j.reservation)
	j.slot.release()
}

// currentCell returns the job's cell to any goroutine. A move may change it at any time.
func (j *managedJob) currentCell() *cell {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.reservation.cell
}
