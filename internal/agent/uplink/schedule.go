package uplink

import (
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

// schedule says when the next append and the next heartbeat are due.
//
// An append that GitLab answers counts as a heartbeat. The first heartbeats come soon, since many cancels do,
// and then settle at two a minute: older servers count them against the rate limit of the pipeline's user.
type schedule struct {
	log, heartbeat time.Time

	heartbeatGap time.Duration
	// logFailing is true while appends wait out their backoff.
	logFailing bool
	logBackoff backoff.Backoff
}

func newSchedule(now time.Time) *schedule {
	return &schedule{log: now.Add(firstInterval), heartbeat: now.Add(defaultInterval), heartbeatGap: defaultInterval}
}

// next returns when the next call of either kind is due.
func (s *schedule) next() time.Time {
	if s.heartbeat.Before(s.log) {
		return s.heartbeat
	}
	return s.log
}

// sendLogNow makes the log due, unless it has to wait after a failure.
func (s *schedule) sendLogNow(now time.Time) {
	if !s.logFailing {
		s.log = now
	}
}

// afterIdle schedules the next append after there was no log to send.
func (s *schedule) afterIdle(now time.Time, interval time.Duration) { s.log = now.Add(interval) }

// afterLog schedules the next append after one was made. One that succeeded also puts off the heartbeat.
func (s *schedule) afterLog(now time.Time, interval time.Duration, err error) {
	s.logFailing = err != nil
	if s.logFailing {
		s.log = now.Add(s.logBackoff.Next(err))
		return
	}
	s.logBackoff = backoff.Backoff{}
	s.log = now.Add(interval)
	s.heartbeat = now.Add(max(s.heartbeatGap, interval))
}

// afterHeartbeat schedules the next heartbeat, after twice the last gap up to maxInterval.
func (s *schedule) afterHeartbeat(now time.Time, err error) {
	s.heartbeatGap = min(2*s.heartbeatGap, maxInterval)
	s.heartbeat = now.Add(max(s.heartbeatGap, backoff.Requested(err)))
}
