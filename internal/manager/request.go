package manager

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

// requestKind is what a job request carries, and what is expected of it.
type requestKind int

const (
	// unversionedPoll carries no queue version, so Workhorse never holds it and Rails searches the queue.
	unversionedPoll requestKind = iota
	// longPoll carries the current version, and Workhorse is expected to hold it until the queue changes.
	longPoll
	// recheckPoll repeats the version of a long poll that ended early. It reaches Rails if the queue has changed.
	recheckPoll
	// shortPoll carries the version to a server that does not hold requests.
	shortPoll
	// idlePoll waits for the runner's next turn, and then becomes the kind that suits the server.
	idlePoll
)

// pollRequest is one job request.
type pollRequest struct {
	kind    requestKind
	version string
	// delay is the wait before it is sent.
	delay time.Duration
	// follows is the long poll whose end led to this request, if any.
	follows endedLongPoll

	// The rest is set when it is sent.

	// scarce is true if other managers may need the reservation that backs it.
	scarce bool
	// number orders the runner's long polls.
	number uint64
	// releaseAfter is when its permit is released early. 0 keeps the permit until the request is overdue.
	releaseAfter time.Duration
	overdueAfter time.Duration
}

// endedLongPoll is a long poll that was held: the version that it carried, and how long it was open.
type endedLongPoll struct {
	version string
	took    time.Duration
}

// requestResult is how a request ended.
type requestResult struct {
	gitlab.Answer
	err  error
	took time.Duration
}

// isEmpty is true if the server said that it has no job.
func (r requestResult) isEmpty() bool { return r.err == nil && r.Job == nil && !r.Contended }

// keeps reports whether an empty answer names no other queue version than that one.
func (r requestResult) keeps(version string) bool { return r.Version == "" || r.Version == version }

// A poller follows up emptyBurst long polls or lost races that brought no job at once, and then emptyRate a second.
const emptyBurst, emptyRate = 20, 2

// pollBackoff slows down one poller whose requests fail or bring nothing.
type pollBackoff struct {
	errors           backoff.Backoff
	emptyPollLimiter *rate.Limiter
}

func newPollBackoff() *pollBackoff {
	return &pollBackoff{emptyPollLimiter: rate.NewLimiter(emptyRate, emptyBurst)}
}

// emptyDelay returns the wait before the next request, after one that brought no job.
func (r *pollBackoff) emptyDelay(now time.Time) time.Duration {
	return r.emptyPollLimiter.ReserveN(now, 1).DelayFrom(now)
}
