package manager

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// extraOverdueRequests is how many overdue requests are replaced, beyond one for each poller.
// It is small because each may bring a job that has no room.
const extraOverdueRequests = 8

// overdueRequests counts a runner's job requests that GitLab should have answered by now. They stay open, since each may still bring a job.
type overdueRequests struct {
	limit   int
	log     *slog.Logger
	warning troubleLog

	mu   sync.Mutex
	open int
	// answeredAt is when a request last ended in time.
	answeredAt time.Time
	// silentSince is when the first overdue request after that was sent, or zero.
	silentSince time.Time
}

func newOverdueRequests(pollers int, log *slog.Logger) *overdueRequests {
	return &overdueRequests{limit: pollers + extraOverdueRequests, log: log, warning: troubleLog{
		log: log, isWarning: true, message: "A job request is overdue. It stays open, since it may still bring a job", recoveryMessage: "No job request is overdue any more",
	}}
}

// add counts a request that was sent at that time, and reports whether another may take its place.
func (o *overdueRequests) add(sent time.Time) (replace bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open++
	if o.silentSince.IsZero() && !o.answeredAt.After(sent) {
		o.silentSince = sent
	}
	o.warning.set(noAnswerSince(sent))
	return o.open <= o.limit
}

// remove stops counting a request that has ended, with that error or none.
func (o *overdueRequests) remove(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open--
	if err != nil {
		o.log.Warn("An overdue job request has failed", "error", err)
	}
	if o.open == 0 {
		o.silentSince = time.Time{}
		o.warning.set(nil)
	}
}

// noteAnswer records that a request which was not replaced has ended.
func (o *overdueRequests) noteAnswer() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.answeredAt = time.Now()
	o.silentSince = time.Time{}
}

func (o *overdueRequests) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.open
}

// silence returns an error if a request is overdue, and no other has been answered since it was sent.
func (o *overdueRequests) silence() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.silentSince.IsZero() {
		return nil
	}
	return noAnswerSince(o.silentSince)
}

func noAnswerSince(sent time.Time) error {
	return fmt.Errorf("GitLab has not answered a job request for %s", time.Since(sent).Round(time.Second))
}
