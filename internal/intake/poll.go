package intake

import (
	"context"
	"log/slog"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// requestPermit is the capacity that backs a job request.
type requestPermit interface {
	// scarce reports whether it must not wait in a held request.
	scarce() bool
	// lend gives the capacity to others while the request is open. A job that still arrives waits for more.
	lend()
	// finish starts the result's job, or else gives the capacity back.
	finish(result)
}

// jobSource is a runner entry, as its pollers see it.
type jobSource interface {
	// findRoom waits for capacity. It returns nil if ctx ends first.
	findRoom(ctx context.Context) requestPermit
	requestJob(queueVersion string) (gitlab.Answer, error)
}

// pollers keep an entry's job requests going. They never cancel one.
type pollers struct {
	source jobSource
	count  int

	pacer   *pacer
	overdue *overdueRequests
	failing condition
	// running ends with the last open request.
	running group
}

func newPollers(source jobSource, count int, pacer *pacer, log *slog.Logger) *pollers {
	return &pollers{
		source:  source,
		count:   count,
		pacer:   pacer,
		overdue: newOverdueRequests(count, log),
		failing: condition{log: log, began: "Job requests are failing", ended: "Job requests work again"},
	}
}

// start asks for jobs until ctx ends.
func (p *pollers) start(ctx context.Context) {
	for range p.count {
		p.startOne(ctx)
	}
}

func (p *pollers) startOne(ctx context.Context) { p.running.start(func() { p.poll(ctx) }) }

// trouble returns why the entry gets no answers from GitLab, or nil.
func (p *pollers) trouble() error {
	if err := p.overdue.silence(); err != nil {
		return err
	}
	return p.failing.cause()
}

// poll keeps one job request going, until ctx ends or another poller has replaced this one.
func (p *pollers) poll(ctx context.Context) {
	retry := newRetries()
	for next := (request{kind: scan}); p.pacer.await(ctx, next); {
		permit := p.source.findRoom(ctx)
		if permit == nil {
			return
		}
		done := p.exchange(ctx, permit, next, retry)
		// A long poll follows its scan at once and with the same permit, or the queue may change and make it a real request.
		if done.next.kind == longPoll && !done.lent && ctx.Err() == nil {
			done = p.exchange(ctx, permit, done.next, retry)
		}
		permit.finish(done.result)
		if done.replaced {
			return
		}
		next = done.next
	}
}

// exchanged is a request that has ended.
type exchanged struct {
	result result
	// lent is true if its permit was, and replaced if another poller took over while it was overdue.
	lent, replaced bool
	next           request
}

// exchange makes one request, and waits for its end however late that is.
func (p *pollers) exchange(ctx context.Context, permit requestPermit, next request, retry *retries) (done exchanged) {
	began := time.Now()
	sent := p.pacer.send(next, permit.scarce(), began)
	ended := make(chan result, 1)
	go func() {
		answer, err := p.source.requestJob(sent.version)
		ended <- result{answer, err, time.Since(began)}
	}()

	lend := func() {
		if !done.lent {
			permit.lend()
			done.lent = true
		}
	}
	var held <-chan time.Time
	if sent.lendAfter > 0 {
		held = time.After(sent.lendAfter)
	}
	overdue := time.After(sent.overdueAfter)
	for {
		select {
		case <-held:
			lend()
		case <-overdue:
			lend()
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

// record takes in the end of a request, and returns its poller's next.
func (p *pollers) record(sent request, done exchanged, retry *retries) request {
	if done.replaced { // newer requests say more of GitLab's health
		p.pacer.afterOverdue(sent, done.result)
		return request{}
	}
	p.overdue.noteAnswer()
	p.failing.set(done.result.err)
	return p.pacer.after(sent, done.result, retry, time.Now())
}
