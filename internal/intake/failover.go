package intake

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
	// failoverRemoveTimeout is how long a cell has to let go of a job that moves on.
	failoverRemoveTimeout = 10 * time.Second
)

// failoverState is where a job that has not started has been. A cell is left for a better one at most once, and fails it at most once.
type failoverState struct {
	tries, faults int
	// visited and failed are cells. unfit are ranks whose settings do not allow the job.
	visited, failed []string
	unfit           []int
	// next is the berth that the job is about to move to, or nil.
	next *cellReservation
}

func (i *failoverState) allows(c *cell) bool {
	return !slices.Contains(i.failed, c.name) && !slices.Contains(i.unfit, c.Runner.Cell.Group)
}

// findBetter is called by an executor in which the job would have to wait.
func (p *acceptedJob) findBetter() bool {
	here := p.reservation.cell.name
	if p.launchInput == nil || here == "" {
		return false
	}
	if p.next == nil {
		p.next = p.firstFit(func() *cellReservation {
			found, _ := p.runner.reserve(p.supervisor.ctx, func(c *cell) bool { return p.allows(c) && c.name != here && !slices.Contains(p.visited, c.name) })
			return found
		})
	}
	return p.next != nil
}

// firstFit returns the first berth on offer in which the job can be planned, or nil.
func (p *acceptedJob) firstFit(offer func() *cellReservation) *cellReservation {
	for {
		b := offer()
		if b == nil {
			return nil
		}
		if _, err := b.cell.buildPlan(b.cell.input(p.in)); err == nil {
			return b
		}
		p.unfit = append(p.unfit, b.cell.Runner.Cell.Group)
		b.release()
	}
}

// failOver takes a job that provably never ran to another cell, if one could do better. The placement may be nil.
func (p *acceptedJob) failOver(failure *job.Failure, placement executor.Placement) bool {
	r, from := p.runner, p.reservation.cell
	if from.name == "" || p.supervisor.ctx.Err() != nil {
		return false
	}
	if p.next == nil && !p.findNext(failure) {
		return false
	}
	waiting, cancel := context.WithTimeout(p.supervisor.ctx, failoverQueueTimeout)
	defer cancel()
	defer context.AfterFunc(r.shutdown.until(phaseHandingOver), cancel)()
	if !p.next.assignWithinLimit(waiting) {
		return false
	}
	// Were the old record to stay, whoever adopted it could run the job a second time.
	if placement != nil {
		clearing, cancel := context.WithTimeout(p.supervisor.ctx, failoverRemoveTimeout)
		defer cancel()
		if placement.Remove(clearing) != nil {
			return false
		}
	}
	next := p.next
	why := p.supervisor.record.Mask(failure.Message)
	p.supervisor.log.Info("Job moves to another cell", "to", next.name, "detail", why)
	r.metrics.jobMoved(from.name, failure.Why())
	if len(p.preamble.text) > 0 {
		p.preamble.say(fmt.Sprintf("Leaving cell %s, where nothing of the job has run: %s", from.name, why))
	}
	p.visited = append(p.visited, from.name)
	p.tries++
	p.next = nil
	p.moveTo(next)
	return true
}

// findNext prefers a cell that has room now to one in which the job must wait.
func (p *acceptedJob) findNext(failure *job.Failure) bool {
	r, from := p.runner, p.reservation.cell
	switch {
	case failure.Reason == gitlab.ConfigurationError:
		p.unfit = append(p.unfit, from.Runner.Cell.Group)
	case failure.BlamesPlace() && p.faults+1 < maxCellFailures:
		p.failed = append(p.failed, from.name)
		p.faults++
	default:
		return false
	}
	p.next = p.firstFit(func() *cellReservation {
		if found, _ := r.reserve(p.supervisor.ctx, p.allows); found != nil {
			return found
		}
		return r.reserveQueued(p.allows)
	})
	return p.next != nil
}
