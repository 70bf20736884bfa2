package intake

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

// requestKind is what a job request carries, and what is expected of it.
type requestKind int

const (
	// scan carries no queue version, so it is never held and Rails searches the queue.
	scan requestKind = iota
	// longPoll carries the current version, and is expected to be held.
	longPoll
	// recheck repeats the version of a long poll that ended early. It reaches Rails if the queue has changed.
	recheck
	// shortPoll carries the version to a server that does not hold requests.
	shortPoll
	// idlePoll waits for the entry's next turn, and then becomes the kind that suits the server.
	idlePoll
)

// request is one job request.
type request struct {
	kind    requestKind
	version string
	// delay is the wait before it is sent.
	delay time.Duration
	// after is the hold whose end a scan follows, if any.
	after endedHold

	// The rest is set when it is sent.

	// scarce is true if the room that backs it is.
	scarce bool
	// number orders the entry's long polls.
	number uint64
	// lendAfter is 0 if it keeps its room until it is overdue.
	lendAfter    time.Duration
	overdueAfter time.Duration
}

// endedHold is a request that was held: the version that it carried, and how long it was open.
type endedHold struct {
	version string
	took    time.Duration
}

// result is how a request ended.
type result struct {
	gitlab.Answer
	err  error
	took time.Duration
}

// isEmpty is true if the server said that it has no job.
func (r result) isEmpty() bool { return r.err == nil && r.Job == nil && !r.Contended }

// keeps is true of an empty answer that names no version but that one.
func (r result) keeps(version string) bool { return r.Version == "" || r.Version == version }

// After emptyBurst ended holds or lost races with no job, a poller follows up emptyRate of them a second.
const emptyBurst, emptyRate = 20, 2

// retries slows down one poller whose requests fail or bring nothing.
type retries struct {
	errors backoff.Backoff
	empty  *rate.Limiter
}

func newRetries() *retries { return &retries{empty: rate.NewLimiter(emptyRate, emptyBurst)} }

func (r *retries) emptyDelay(now time.Time) time.Duration {
	return r.empty.ReserveN(now, 1).DelayFrom(now)
}
