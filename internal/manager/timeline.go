package manager

import (
	"cmp"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/status"
)

// This file keeps a job's status.JobDetail up to date: its timeline, its phase, and where it is.

// beginStatus starts the job's detail from its record.
func (j *managedJob) beginStatus() {
	j.status = status.JobDetail{
		Job: status.Job{
			ID:       j.record.ID,
			Name:     j.record.Mask(j.record.Name),
			Stage:    j.record.Mask(j.record.Stage),
			Project:  j.record.Project,
			URL:      j.record.WebURL(),
			Accepted: j.record.Accepted,
		},
		GitLab:    gitlab.PublicURL(j.runner.Endpoint.URL),
		ProjectID: j.record.ConcurrentIDs.ProjectID,
		Runner:    j.runner.Label,
	}
	if j.launch != nil {
		info := j.launch.answer.Job.JobInfo
		j.status.ProjectID = info.ProjectID
		j.status.Timeline.QueueSeconds = max(info.TimeInQueueSeconds, 0)
	}
	j.status.Timeline.Enter(status.StateChange{State: status.StateAccepted, At: j.record.Accepted})
	change := status.StateChange{At: time.Now()}
	switch j.origin {
	case originRequest:
		return
	case originAdopted:
		change.State = status.StateAdopted
		change.Cell = j.reservation.name
	case originJournal, originMemory:
		change.State = status.StateRecovered
	}
	j.status.Timeline.Enter(change)
}

// recordState adds the state that the job has just entered to its timeline. It is called with mu held.
func (j *managedJob) recordState() {
	change := status.StateChange{At: time.Now(), Cell: j.status.Cell}
	switch j.state {
	case jobAssigned:
		change.State = status.StateAssigned
	case jobPlanned:
		change.State = status.StatePlanned
	case jobPlaced:
		if j.origin == originAdopted && j.status.Timeline.LastEntered(status.StateNeverRan).IsZero() {
			return // another manager did that, at a time that is not known
		}
		change.State = status.StatePlaced
	case jobRunning:
		change.State = status.StateRunning
		change.Node = j.placement.Node()
	case jobNeverRan:
		change.State = status.StateNeverRan
		if j.placement != nil {
			change.Node = j.placement.Node()
		}
		if failure := j.outcome.Failure; failure != nil {
			change.Cause = failure.KnownCause()
		}
	case jobEnded:
		change.State = status.StateEnded
	default: // beginStatus has recorded the first states, and those after the end are of no interest
		return
	}
	j.status.Timeline.Enter(change)
}

// showStatus updates the job in the manager's status. The states after jobRunning have no phase there, and an orphan shows only if it waits.
func (j *managedJob) showStatus() {
	delay := j.currentDelay()
	j.status.Waiting = delay.String()
	switch j.state {
	case jobOrphaned:
		if delay.IsZero() {
			return
		}
		j.status.Phase = status.JobPlanning
	case jobAccepted, jobAssigned:
		j.status.Phase = status.JobPlanning
	case jobPlanned, jobNeverRan:
		j.status.Phase = status.JobPlacing
	case jobPlaced, jobRunning:
		// A job whose agent runs is still starting while its other containers are held up.
		j.status.Running = j.state == jobRunning && delay.IsZero()
		j.status.Phase = status.JobStarting
		if j.status.Running {
			j.status.Phase = status.JobRunning
		}
		j.recordSize()
		j.status.Node = j.placement.Node()
	default:
		return
	}
	j.runner.manager.jobStatus.setJob(j, j.detail())
}

// recordSize notes the size of a job that is placed. What the executor no longer knows stays as it was.
func (j *managedJob) recordSize() {
	size := executor.SizeOf(j.placement)
	j.status.Size = cmp.Or(status.Size{MilliCPU: size.MilliCPU, MemoryBytes: size.MemoryBytes}, j.status.Size)
	j.status.Requests = cmp.Or(status.Size(size.BuildRequests), j.status.Requests)
}

// detail returns a copy of the job's detail that other goroutines may keep.
func (j *managedJob) detail() status.JobDetail {
	detail := j.status
	detail.Timeline = j.status.Timeline.Clone()
	return detail
}
