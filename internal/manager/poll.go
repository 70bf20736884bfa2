package manager

import (
	"context"
	"log/slog"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// requestPermit is the capacity that backs a job request. runnerPermit implements it.
type requestPermit interface {
	// scarce reports whether others may need the capacity, so that it must not wait in a long poll.
	scarce() bool
	// isPaused reports whether the runner or the cell has been paused since, so that the capacity must back no further request.
	isPaused() bool
	// releaseEarly gives the capacity to others while the request is open. A job that still arrives waits for more.
	releaseEarly()
	// startJobOrRelease starts the result's job, or else gives the capacity back.
	startJobOrRelease(requestResult)
}

// jobSource is a runner, as its pollers see it.
type jobSource interface {
	// acquirePermit waits for capacity. It returns nil if ctx ends first.
	acquirePermit(ctx context.Context) requestPermit
	requestJob(queueVersion string) (gitlab.Answer, error)
}

// pollers keep a runner's job requests going. They never cancel one, since GitLab may already have assigned it a job.
type pollers struct {
	source jobSource
	count  int

	pacer   *pacer
	overdue *overdueRequests
	failing troubleLog
	// running ends with the last open request.
	running taskGroup
}

func newPollers(source jobSource, count int, pacer *pacer, log *slog.Logger) *pollers {
	return &pollers{
		source:  source,
		count:   count,
		pacer:   pacer,
		overdue: newOverdueRequests(count, log),
		failing: troubleLog{log: log, message: "Job requests are failing", recoveryMessage: "Job requests work again"},
	}
}

// start asks for jobs until ctx ends.
func (p *pollers) start(ctx context.Context) {
	for range p.count {
		p.startOne(ctx)
	}
}

func (p *pollers) startOne(ctx context.Context) { p.running.start(func() { p.poll(ctx) }) }

// trouble returns why the runner gets no answers from GitLab, or nil.
func (p *pollers) trouble() error {
	if err := p.overdue.silence(); err != nil {
		return err
	}
	return p.failing.cause()
}

// poll keeps one job request going, until ctx ends or another poller has replaced this one.
func (p *pollers) poll(ctx context.Context) {
	retry := newPollBackoff()
	for next := (pollRequest{kind: unversionedPoll}); p.pacer.await(ctx, next); {
		permit := p.source.acquirePermit(ctx)
		if permit == nil {
			return
		}
		if permit.isPaused() { // a reservation can take a while
			permit.startJobOrRelease(requestResult{})
			continue
		}
		done := p.send(ctx, permit, next, retry)
		// A long poll is sent at once, while the queue's version is current. Workhorse then holds it, so its permit can be released early.
		if done.next.kind == longPoll && !done.released && ctx.Err() == nil && !permit.isPaused() {
			done = p.send(ctx, permit, done.next, retry)
		}
		permit.startJobOrRelease(done.result)
		if done.replaced {
			return
		}
		next = done.next
	}
}

// completedRequest is a request that has ended.
type completedRequest struct {
	result requestResult
	// released is true if its permit was released early. replaced is true if another poller took over while it was overdue.
	released, replaced bool
	next               pollRequest
}

// send makes one request, and waits for its end however late that is.
func (p *pollers) send(ctx context.Context, permit requestPermit, next pollRequest, retry *pollBackoff) (done completedRequest) {
	began := time.Now()
	sent := p.pacer.prepare(next, permit.scarce(), began)
	ended := make(chan requestResult, 1)
	go func() {
		answer, err := p.source.requestJob(sent.version)
		ended <- requestResult{answer, err, time.Since(began)}
	}()

	releasePermit := func() {
		if !done.released {
			permit.releaseEarly()
			done.released = true
		}
	}
	var releaseDue <-chan time.Time
	if sent.releaseAfter > 0 {
		releaseDue = time.After(sent.releaseAfter)
	}
	overdue := time.After(sent.overdueAfter)
	for {
		select {
		case <-releaseDue:
			releasePermit()
		case <-overdue:
			releasePermit()
			done.replaced = p.overdue.add(began)
			if done.replaced {
				p.startOne(ctx)
			}
			done.result = <-ended
			p.overdue.remove(done.result.err)
			done.next = p.record(sent, done, retry)
			return done
		case done.result = <-ended:
			done.next = p.record(sent, done, retry)
			return done
		}
	}
}

// record notes the end of a request, and returns its poller's next request.
func (p *pollers) record(sent pollRequest, done completedRequest, retry *pollBackoff) pollRequest {
	if done.replaced { // newer requests say more of GitLab's health
		p.pacer.afterOverdue(sent, done.result)
		return pollRequest{}
	}
	p.overdue.noteAnswer()
	p.failing.set(done.result.err)
	return p.pacer.after(sent, done.result, retry, time.Now())
}

// requestJob implements jobSource. It is the call to GitLab's POST /api/v4/jobs/request.
// It offers a web terminal, and says that it has one, only if the job would get it.
func (r *runner) requestJob(queueVersion string) (gitlab.Answer, error) {
	identity := r.identity
	if r.hasTerminals() {
		identity = identity.WithSession(r.manager.options.Sessions.Offer())
	}
	answer, err := r.gitlab.RequestJob(identity, queueVersion)
	if identity.Session != nil {
		r.sessionRefusals.record(answer, time.Now(), r.log)
	}
	return answer, err
}
