package manager

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	// refusedInterval paces requests that fail for a reason that will not soon pass, such as a revoked token.
	refusedInterval = 10 * time.Second

	// minLongPoll is the shortest time that counts as a long poll. Polling at check_interval is cheaper than renewing shorter ones.
	minLongPoll = time.Second
	// certainLongPoll is the time that counts as a long poll however slow the server is.
	// If long polls last at least this long, every poller keeps one open.
	certainLongPoll = 10 * time.Second
	// retestInterval is how long the pacer waits before it tries long polls again on a server that answered them at once.
	retestInterval = time.Minute

	// defaultAnswerTimeout is how long Rails works on a request at most.
	defaultAnswerTimeout = 60 * time.Second
	// usualLongPoll is gitlab.com's duration, and the one that GitLab recommends. A long poll is overdue longPollMargin after that.
	usualLongPoll, longPollMargin = 50 * time.Second, 30 * time.Second
)

// pollMode is what the server's answers have shown of its long polling.
type pollMode int

const (
	// longPollingOff is a server that does not announce long polling.
	longPollingOff pollMode = iota
	// longPollingOn is one that announces it, and is not known to answer at once.
	longPollingOn
	// longPollingIneffective is one that announces it and answers at once, as Workhorse does by default.
	longPollingIneffective
)

// pacer decides what a runner's next job request is, and when it is sent. All of the runner's pollers share it.
//
// Where long polling works, each poller alternates between an unversioned poll and a long poll.
// Elsewhere the pollers take turns, so that request_concurrency does not multiply the idle requests.
type pacer struct {
	interval time.Duration
	// answerTimeout is when a request that is not a long poll is overdue.
	answerTimeout time.Duration
	// wake lets one poller skip the wait for its turn.
	wake chan struct{}

	mu   sync.Mutex
	mode pollMode
	// version is the queue's when it was last found empty, or "" if the next request must search it.
	version string
	// searchTime is how long the last empty unversioned poll took.
	// longPollTime is how long the server holds a long poll, or 0 if that is unknown.
	searchTime, longPollTime time.Duration
	// ineffectiveAt is when the server last answered a long poll at once.
	ineffectiveAt time.Time
	nextTurn      time.Time
	// longPolls counts the long polls sent, and so is the number of the newest.
	longPolls uint64
}

func newPacer(interval, answerTimeout time.Duration) *pacer {
	return &pacer{interval: interval, answerTimeout: answerTimeout, wake: make(chan struct{})}
}

// await waits until the request is due. It returns false if ctx ends first.
func (p *pacer) await(ctx context.Context, next pollRequest) bool {
	if next.kind != idlePoll {
		return backoff.Sleep(ctx, next.delay)
	}
	for wait := next.delay; wait > 0; wait = p.takeTurn(time.Now()) {
		select {
		case <-time.After(wait):
		case <-p.wake:
			return true
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// takeTurn returns 0 if the turn is the caller's, and otherwise the wait for the next.
func (p *pacer) takeTurn(now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Before(p.nextTurn) {
		return p.nextTurn.Sub(now)
	}
	p.postponeTurnLocked(now.Add(p.interval))
	return 0
}

func (p *pacer) postponeTurnLocked(until time.Time) {
	if until.After(p.nextTurn) {
		p.nextTurn = until
	}
}

// prepare settles the kind, version and timeouts of a request that is about to be sent. scarce describes its reservation.
func (p *pacer) prepare(next pollRequest, scarce bool, now time.Time) pollRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.postponeTurnLocked(now.Add(p.interval))
	next.scarce = scarce
	switch {
	case scarce && p.mode != longPollingOff:
		// Only time tells a long poll from a slow answer, which is too unsure a reason to release the last of a quota.
		next.kind, next.version = unversionedPoll, ""
	case next.kind != idlePoll: // its kind is settled
	case p.version == "":
		next.kind = unversionedPoll
	case p.mode == longPollingOn:
		next.kind, next.version = longPoll, p.version
	default:
		next.kind, next.version = shortPoll, p.version
	}

	switch {
	case next.kind == longPoll:
		p.longPolls++
		next.number = p.longPolls
		next.releaseAfter = minLongPoll
		next.overdueAfter = max(p.longPollTime, usualLongPoll) + longPollMargin
	case next.kind == unversionedPoll, p.mode == longPollingOff:
		next.overdueAfter = p.answerTimeout
	default: // it may well bring a job, and is held only if the server has changed
		next.releaseAfter = certainLongPoll
		next.overdueAfter = usualLongPoll + longPollMargin
	}
	return next
}

// after records how a request ended, and returns its poller's next request.
func (p *pacer) after(sent pollRequest, got requestResult, retry *pollBackoff, now time.Time) pollRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !got.isEmpty() {
		p.version = ""
	}
	if got.err == nil {
		retry.errors = backoff.Backoff{}
	}
	switch {
	case gitlab.Recoverable(got.err):
		return pollRequest{kind: unversionedPoll, delay: retry.errors.Next(got.err)}
	case gitlab.Intercepted(got.err): // it says nothing about the token
		return p.idle()
	case got.err != nil:
		p.postponeTurnLocked(now.Add(refusedInterval))
		return p.idle()
	case got.Job != nil:
		*retry = *newPollBackoff()
		p.wakeOne()
		return pollRequest{kind: unversionedPoll}
	case got.Contended:
		return pollRequest{kind: unversionedPoll, delay: retry.emptyDelay(now) + rand.N(50*time.Millisecond)}
	case !got.LongPolling:
		if got.Version != "" || p.mode != longPollingOff {
			p.version = got.Version
		}
		p.mode = longPollingOff
		return p.idle()
	}
	if p.mode == longPollingOff {
		p.mode = longPollingOn
	}
	switch {
	case sent.kind == unversionedPoll || !got.keeps(sent.version):
		return p.afterSearchLocked(sent, got, retry, now)
	case got.took < p.longPollThresholdLocked():
		return p.afterEarlyAnswerLocked(sent, retry, now)
	}
	return p.afterLongPollLocked(sent, got.took, retry, now)
}

// idle returns a request that waits for the runner's next turn.
func (p *pacer) idle() pollRequest { return pollRequest{kind: idlePoll, delay: p.interval} }

// wakeOne lets one idle poller skip its wait. Each round of jobs thus doubles the open requests,
// so that a backlog soon has all pollers, and a single job does not.
func (p *pacer) wakeOne() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// longPollThresholdLocked returns the time past which a request was held, rather than slow.
func (p *pacer) longPollThresholdLocked() time.Duration {
	const jitter = 150 * time.Millisecond
	return min(max(2*p.searchTime+jitter, minLongPoll), certainLongPoll)
}

// afterSearchLocked is after, for a request that reached Rails and found the queue empty.
func (p *pacer) afterSearchLocked(sent pollRequest, got requestResult, retry *pollBackoff, now time.Time) pollRequest {
	p.version = got.Version
	if sent.kind == unversionedPoll {
		p.searchTime = got.took
	}
	if got.Version != "" && got.Version == sent.follows.version { // nothing has changed, so that long poll ran its full time
		p.longPollTime = sent.follows.took
	}
	// A queue that changes in every interval would never show that the server holds requests again.
	if p.mode == longPollingIneffective && now.Sub(p.ineffectiveAt) > max(retestInterval, 2*p.interval) {
		p.mode = longPollingOn
	}
	switch {
	case sent.scarce:
		p.version = ""
		return p.idle()
	case p.mode == longPollingIneffective, got.Version == "": // a paused runner has no queue to wait on
		return p.idle()
	case sent.kind == longPoll:
		return pollRequest{kind: unversionedPoll, delay: retry.emptyDelay(now)}
	}
	return pollRequest{kind: longPoll, version: got.Version}
}

// afterEarlyAnswerLocked is after, for a request that could have been held and was not.
// Either the queue has just changed, or the server holds nothing.
func (p *pacer) afterEarlyAnswerLocked(sent pollRequest, retry *pollBackoff, now time.Time) pollRequest {
	if sent.kind != recheckPoll && p.mode == longPollingOn {
		return pollRequest{kind: recheckPoll, version: sent.version, delay: retry.emptyDelay(now)}
	}
	p.mode = longPollingIneffective
	p.ineffectiveAt = now
	p.longPollTime = 0
	return p.idle()
}

// afterLongPollLocked is after, for a request that was held until the queue changed or its time was up.
func (p *pacer) afterLongPollLocked(sent pollRequest, took time.Duration, retry *pollBackoff, now time.Time) pollRequest {
	p.mode = longPollingOn
	p.noteLongPollTimeLocked(took)
	// Long polls of a few seconds would cost too much if every poller renewed its own, each time with a search.
	briefPollTimedOut := p.longPollTime < certainLongPoll && (took-p.longPollTime).Abs() < p.longPollTime/10
	switch {
	case !briefPollTimedOut:
		return pollRequest{kind: unversionedPoll, delay: retry.emptyDelay(now), follows: endedLongPoll{sent.version, took}}
	case sent.number == p.longPolls:
		return pollRequest{kind: longPoll, version: sent.version}
	}
	return p.idle()
}

// afterOverdue records the end of a request whose poller has been replaced. It can only show that long polls last longer than was thought.
func (p *pacer) afterOverdue(sent pollRequest, got requestResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sent.kind == longPoll && got.isEmpty() && got.LongPolling && got.keeps(sent.version) {
		p.noteLongPollTimeLocked(got.took)
	}
}

// noteLongPollTimeLocked records a long poll that lasted longer than usual, so that the next ones do not seem overdue.
// If that is a mistake, the next one that times out corrects it.
func (p *pacer) noteLongPollTimeLocked(took time.Duration) {
	if took > usualLongPoll {
		p.longPollTime = max(p.longPollTime, took)
	}
}
