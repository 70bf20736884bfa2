package manager

import (
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

const (
	// usualStepTime is how long a step may take before the job is told what it waits for.
	usualStepTime = 3 * time.Second
	// minDelayInterval is the least time between two lines on a wait for the same thing.
	minDelayInterval = 5 * time.Second
	// maxDelayLines bounds the lines of a job whose reason keeps changing. The status always has the latest.
	maxDelayLines = 30
)

// delayLog decides which of a job's delays are logged: each reason once, and again when it changes.
type delayLog struct {
	last  job.Delay
	at    time.Time
	lines int
}

// admit reports whether the delay is to be logged now, and records it if so.
func (l *delayLog) admit(delay job.Delay, now time.Time) bool {
	isRepeat := delay.For == l.last.For && (job.SameButForNumbers(delay.Detail, l.last.Detail) || now.Sub(l.at) < minDelayInterval)
	if delay.IsZero() || isRepeat || l.lines == maxDelayLines {
		return false
	}
	*l = delayLog{last: delay, at: now, lines: l.lines + 1}
	return true
}

// Waiting implements executor.Observer. It shows the delay in the job's log, the manager's log and the status.
func (j *managedJob) Waiting(delay job.Delay) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waitingLocked(delay)
	j.copyPreambleToPlan()
}

func (j *managedJob) waitingLocked(delay job.Delay) {
	if delay.IsZero() && j.currentDelay().IsZero() || j.reservation.cell.isTakenOver(0) {
		return
	}
	// Masking is too slow to repeat every second. A new try may wait for the same as the last did, which is a new wait in the timeline.
	if delay.Detail != j.unmaskedDetail || delay.For != j.currentDelay().For || !j.status.Timeline.IsWaiting() {
		j.unmaskedDetail = delay.Detail
		masked := delay
		masked.Detail = j.record.Mask(delay.Detail)
		j.delay.Store(&masked)
		j.status.Timeline.SetDelay(masked, j.status.Cell, time.Now())
		j.showStatus()
	}
	delay.Detail = j.currentDelay().Detail
	if j.delayLog.admit(delay, time.Now()) {
		j.log.Info("Job is waiting for "+delay.For, "cause", delay.Detail)
		j.logDelayLocked(delay.LogLine())
	} else if !delay.IsZero() {
		j.retryPreambleLocked()
	}
}

// currentDelay returns what the job waits for, with its secrets masked. Any goroutine may call it.
func (j *managedJob) currentDelay() job.Delay {
	if delay := j.delay.Load(); delay != nil {
		return *delay
	}
	return job.Delay{}
}

// watchSlowStep looks after the job during a step that is usually quick, until stop is called.
// It puts the job in the journal after journalAfter, and after usualStepTime reports the delay, unless the step has reported a better one.
func (j *managedJob) watchSlowStep(journalAfter time.Duration, delay job.Delay) (stop func()) {
	stopJournaling := afterFuncAndWait(journalAfter, j.SaveToJournal)
	stopReporting := afterFuncAndWait(usualStepTime, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.currentDelay().IsZero() {
			j.waitingLocked(delay) // not Waiting, since the step may be reading the plan
		}
	})
	return func() {
		stopJournaling()
		stopReporting()
		if j.ctx.Err() == nil { // otherwise it is why the job has run out of time
			j.Waiting(job.Delay{})
		}
	}
}

// afterFuncAndWait is time.AfterFunc, with a stop that waits for a call that has begun.
func afterFuncAndWait(after time.Duration, call func()) (stop func()) {
	var running sync.WaitGroup
	running.Add(1)
	timer := time.AfterFunc(after, func() {
		defer running.Done()
		call()
	})
	return func() {
		if timer.Stop() {
			running.Done()
		}
		running.Wait()
	}
}
