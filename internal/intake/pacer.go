package intake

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

	// shortestHold is the least that counts as a hold. Polling at check_interval is cheaper than renewing shorter ones.
	shortestHold = time.Second
	// longHold is the least that is taken for a hold however slow the server is, and that every poller renews.
	longHold = 10 * time.Second
	// retestInterval is how long the finding that the server holds nothing stands without new evidence.
	retestInterval = time.Minute

	// defaultAnswerTimeout is how long Rails works on a request at most.
	defaultAnswerTimeout = 60 * time.Second
	// usualHold is that of gitlab.com, and the one that GitLab recommends. A hold is overdue holdMargin after its end.
	usualHold, holdMargin = 50 * time.Second, 30 * time.Second
)

// pollMode is what the answers have shown of the server.
type pollMode int

const (
	// pollingOff is a server that does not announce long polling.
	pollingOff pollMode = iota
	// pollingHeld is one that announces it, and is not known to answer at once.
	pollingHeld
	// pollingNotHeld is one that announces it and answers at once, as Workhorse does by default.
	pollingNotHeld
)

// pacer decides what an entry's next job request is, and when. All of the entry's pollers share it.
//
// Where GitLab holds requests, each poller alternates between a scan and a long poll.
// Elsewhere the pollers take turns, so that request_concurrency does not multiply the idle requests.
type pacer struct {
	interval time.Duration
	// answerTimeout is when a request that cannot be held is overdue.
	answerTimeout time.Duration
	// wake lets one poller skip the wait for its turn.
	wake chan struct{}

	mu   sync.Mutex
	mode pollMode
	// version is the queue's when it was last found empty, or "" if the next request must search it.
	version string
	// scanTook is how long the last empty scan took, and hold is how long the server holds a request, or 0 if that is unknown.
	scanTook, hold time.Duration
	// notHeldAt is when the server last answered at once what it could have held.
	notHeldAt time.Time
	nextTurn  time.Time
	// longPolls counts them, and so is the number of the newest.
	longPolls uint64
}

func newPacer(interval, answerTimeout time.Duration) *pacer {
	return &pacer{interval: interval, answerTimeout: answerTimeout, wake: make(chan struct{})}
}

// await returns when the request is due, or false if ctx ends first.
func (p *pacer) await(ctx context.Context, next request) bool {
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
	p.postponeTurn(now.Add(p.interval))
	return 0
}

func (p *pacer) postponeTurn(until time.Time) {
	if until.After(p.nextTurn) {
		p.nextTurn = until
	}
}

// send completes a request that is about to go out, backed by room that is scarce or not.
func (p *pacer) send(next request, scarce bool, now time.Time) request {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.postponeTurn(now.Add(p.interval))
	next.scarce = scarce
	switch {
	case scarce && p.mode != pollingOff:
		// Only time tells a hold from a slow answer, and that is too little to lend the last of a quota on.
		next.kind, next.version = scan, ""
	case next.kind != idlePoll: // its kind is settled
	case p.version == "":
		next.kind = scan
	case p.mode == pollingHeld:
		next.kind, next.version = longPoll, p.version
	default:
		next.kind, next.version = shortPoll, p.version
	}

	switch {
	case next.kind == longPoll:
		p.longPolls++
		next.number = p.longPolls
		next.lendAfter = shortestHold
		next.overdueAfter = max(p.hold, usualHold) + holdMargin
	case next.kind == scan, p.mode == pollingOff:
		next.overdueAfter = p.answerTimeout
	default: // it may well bring a job, and is held only if the server has changed
		next.lendAfter = longHold
		next.overdueAfter = usualHold + holdMargin
	}
	return next
}

// after takes in how a request ended, and returns its poller's next.
func (p *pacer) after(sent request, got result, retry *retries, now time.Time) request {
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
		return request{kind: scan, delay: retry.errors.Next(got.err)}
	case gitlab.Intercepted(got.err): // it says nothing about the token
		return p.idle()
	case got.err != nil:
		p.postponeTurn(now.Add(refusedInterval))
		return p.idle()
	case got.Job != nil:
		*retry = *newRetries()
		p.wakeOne()
		return request{kind: scan}
	case got.Contended:
		return request{kind: scan, delay: retry.emptyDelay(now) + rand.N(50*time.Millisecond)}
	case !got.LongPolling:
		if got.Version != "" || p.mode != pollingOff {
			p.version = got.Version
		}
		p.mode = pollingOff
		return p.idle()
	}
	if p.mode == pollingOff {
		p.mode = pollingHeld
	}
	switch {
	case sent.kind == scan || !got.keeps(sent.version):
		return p.afterSearch(sent, got, retry, now)
	case got.took < p.heldThreshold():
		return p.afterEarlyAnswer(sent, retry, now)
	}
	return p.afterHold(sent, got.took, retry, now)
}

func (p *pacer) idle() request { return request{kind: idlePoll, delay: p.interval} }

// wakeOne doubles the open requests with each round of jobs, so that a backlog soon has all pollers and a single job does not.
func (p *pacer) wakeOne() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// heldThreshold is the time past which an answer was held rather than slow.
func (p *pacer) heldThreshold() time.Duration {
	const jitter = 150 * time.Millisecond
	return min(max(2*p.scanTook+jitter, shortestHold), longHold)
}

// afterSearch follows a request that reached Rails and found the queue empty.
func (p *pacer) afterSearch(sent request, got result, retry *retries, now time.Time) request {
	p.version = got.Version
	if sent.kind == scan {
		p.scanTook = got.took
	}
	if got.Version != "" && got.Version == sent.after.version { // nothing has changed, so that hold ran its full time
		p.hold = sent.after.took
	}
	// A queue that changes in every interval would never show that the server holds requests again.
	if p.mode == pollingNotHeld && now.Sub(p.notHeldAt) > max(retestInterval, 2*p.interval) {
		p.mode = pollingHeld
	}
	switch {
	case sent.scarce:
		p.version = ""
		return p.idle()
	case p.mode == pollingNotHeld, got.Version == "": // a paused runner has no queue to wait on
		return p.idle()
	case sent.kind == longPoll:
		return request{kind: scan, delay: retry.emptyDelay(now)}
	}
	return request{kind: longPoll, version: got.Version}
}

// afterEarlyAnswer follows a request that could have been held. Either the queue has just changed, or the server holds nothing.
func (p *pacer) afterEarlyAnswer(sent request, retry *retries, now time.Time) request {
	if sent.kind != recheck && p.mode == pollingHeld {
		return request{kind: recheck, version: sent.version, delay: retry.emptyDelay(now)}
	}
	p.mode = pollingNotHeld
	p.notHeldAt = now
	p.hold = 0
	return p.idle()
}

// afterHold follows a request that was held, until the queue changed or its time was up.
func (p *pacer) afterHold(sent request, took time.Duration, retry *retries, now time.Time) request {
	p.mode = pollingHeld
	p.noteLongerHold(took)
	// Holds of a few seconds would cost too much if every poller renewed its own, each time with a scan.
	briefHoldRanOut := p.hold < longHold && (took-p.hold).Abs() < p.hold/10
	switch {
	case !briefHoldRanOut:
		return request{kind: scan, delay: retry.emptyDelay(now), after: endedHold{sent.version, took}}
	case sent.number == p.longPolls:
		return request{kind: longPoll, version: sent.version}
	}
	return p.idle()
}

// afterOverdue takes in the end of a request whose poller has been replaced. All that it can still show is a longer hold.
func (p *pacer) afterOverdue(sent request, got result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sent.kind == longPoll && got.isEmpty() && got.LongPolling && got.keeps(sent.version) {
		p.noteLongerHold(got.took)
	}
}

// noteLongerHold keeps a server with unusually long holds from seeming overdue. The next hold that runs out corrects a mistake.
func (p *pacer) noteLongerHold(took time.Duration) {
	if took > usualHold {
		p.hold = max(p.hold, took)
	}
}
