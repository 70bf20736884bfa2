package manager

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// maxCellFailures is how many cells may fail one job. More suggest that the job is the cause.
	maxCellFailures = 3
	// failoverQueueTimeout is how long a job waits for the limit of its next cell.
	failoverQueueTimeout = 3 * time.Minute
	// failoverRemoveTimeout is how long a cell has to remove a job that moves to another.
	failoverRemoveTimeout = 10 * time.Second
)

// failoverState remembers the cells that a job has been in, so that its moves come to an end.
// A job never returns to a cell that has failed it, and does not return to any other just because that has room.
type failoverState struct {
	moves int
	// left are the names of the cells that the job has left, and failed are those among them that were at fault.
	left, failed []string
	// unfitGroups are the [[runners.cells]] entries whose settings do not allow the job.
	unfitGroups []int
	// next is the reservation that the job is about to move to, or nil.
	next *cellReservation
}

// allows reports whether the job may be tried in the cell.
func (f *failoverState) allows(c *cell) bool {
	return !slices.Contains(f.failed, c.name) && !slices.Contains(f.unfitGroups, c.Runner.Cell.Group)
}

func (f *failoverState) releaseNext() {
	if f.next != nil {
		f.next.release()
		f.next = nil
	}
}

// retryOrFailOver is the step from jobNeverRan. The job has another try in its cell if its executor finds that worthwhile, or else fails over.
func (j *managedJob) retryOrFailOver() jobState {
	if retrier := executor.RetrierOf(j.placement); retrier != nil {
		j.putInJournal()
		unregister := j.stopAtHandover()
		err := retrier.PlaceAgain(j.ctx)
		unregister()
		if err == nil {
			j.outcome = job.Outcome{}
			return j.markPlaced()
		}
		j.outcome = j.outcomeOf(err)
		if !j.canFailOver() {
			j.endInCell()
			return jobEnded
		}
	}
	j.endInCell()
	return j.failOver()
}

// failOver moves a job that never ran to another cell, if one could do better, and otherwise ends it.
func (j *managedJob) failOver() jobState {
	f := &j.failover
	from := j.reservation.cell
	if from.isImplicit() || j.ctx.Err() != nil {
		return j.endOrHandOver()
	}
	if f.next == nil {
		f.next = j.reserveAfterFailure()
	}
	if f.next == nil {
		return j.endOrHandOver()
	}
	j.putInJournal()
	if !j.waitForNextCell() || !j.mayLeaveCell() {
		return j.endOrHandOver()
	}
	// If the old record stayed, a manager that adopted it could run the job a second time.
	if err := j.removeUnstarted(); err != nil {
		return jobEnded
	}

	failure := j.outcome.Failure
	detail := j.record.Mask(failure.Message)
	j.log.Info("Job moves to another cell", "to", f.next.name, "detail", detail)
	j.runner.metrics.jobMoved(from.name, failure.KnownCause())
	if !j.preamble.isEmpty() {
		j.addPreambleLine(fmt.Sprintf("Leaving cell %s, where nothing of the job has run: %s", from.name, detail))
	}
	f.left = append(f.left, from.name)
	f.moves++
	j.moveTo(f.next)
	f.next = nil
	return jobAssigned
}

// reserveAfterFailure returns a reservation in a cell that could do better than the one that has just failed the job, or nil.
// It prefers a cell that has room now to one in which the job must wait.
func (j *managedJob) reserveAfterFailure() *cellReservation {
	f := &j.failover
	from := j.reservation.cell
	failure := j.outcome.Failure
	switch {
	case failure.Reason == gitlab.ConfigurationError, failure.Reason == gitlab.Unsupported:
		f.unfitGroups = append(f.unfitGroups, from.Runner.Cell.Group)
	case failure.IsInfrastructure() && len(f.failed)+1 < maxCellFailures:
		f.failed = append(f.failed, from.name)
	default:
		return nil
	}
	return j.firstThatFits(func() *cellReservation {
		if withRoom, _ := j.runner.reserve(j.ctx, f.allows); withRoom != nil {
			return withRoom
		}
		return j.runner.reserveQueued(f.allows)
	})
}

// reserveBetterCell reports whether another cell has room for the job, which it then holds in failover.next.
// It is the Move of executor.PlaceRequest, which an executor calls while the job has to wait.
func (j *managedJob) reserveBetterCell() bool {
	f := &j.failover
	here := j.reservation.cell
	if j.launch == nil || here.isImplicit() {
		return false
	}
	isNew := func(c *cell) bool { return f.allows(c) && c.name != here.name && !slices.Contains(f.left, c.name) }
	if f.next == nil {
		f.next = j.firstThatFits(func() *cellReservation {
			withRoom, _ := j.runner.reserve(j.ctx, isNew)
			return withRoom
		})
	}
	return f.next != nil
}

// firstThatFits calls reserve until the job can be planned in the reserved cell, and returns that reservation.
// It returns nil once reserve does.
func (j *managedJob) firstThatFits(reserve func() *cellReservation) *cellReservation {
	for {
		reservation := reserve()
		if reservation == nil {
			return nil
		}
		c := reservation.cell
		if _, err := c.buildPlan(c.localize(j.launch.input)); err == nil {
			return reservation
		}
		j.failover.unfitGroups = append(j.failover.unfitGroups, c.Runner.Cell.Group)
		reservation.release()
	}
}

// waitForNextCell waits until the next cell's limit allows the job. It returns false if that takes too long, or the manager stops.
func (j *managedJob) waitForNextCell() bool {
	ctx, cancel := j.contextUntil(phaseHandingOver)
	defer cancel()
	ctx, cancelTimeout := context.WithTimeout(ctx, failoverQueueTimeout)
	defer cancelTimeout()
	stop := j.watchSlowStep(0, job.Delay{For: "another job to end", Detail: "the limit of cell " + j.failover.next.name + " is reached", Cause: job.CauseNoCapacity})
	defer stop()
	return j.failover.next.assignWithinLimit(ctx)
}

// removeUnstarted removes the job from the cell that it is about to leave, if it was placed there.
func (j *managedJob) removeUnstarted() error {
	if j.placement == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(j.reservation.cell.untilTakenOver, failoverRemoveTimeout)
	defer cancel()
	return j.placement.Remove(ctx)
}
