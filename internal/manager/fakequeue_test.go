package manager

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	checkInterval = 3 * time.Second
	// workhorseDefault is Workhorse's.
	workhorseDefault = 50 * time.Nanosecond
)

// fakeServer says how a fakeQueue behaves.
type fakeServer struct {
	// longPoll is 0 for no long polling.
	longPoll time.Duration
	// latency is added to every request, and search to those that make Rails look at the queue.
	latency, search time.Duration
	scarce          bool
	// intercept may answer the nth request in the server's place, or delay it.
	intercept func(n int, version string) *requestResult
}

// fakeQueue is Workhorse, Rails and the runner's capacity, for pollers that run on synctest's clock.
type fakeQueue struct {
	*pollers
	stop context.CancelFunc

	mu sync.Mutex
	fakeServer
	version int
	release chan struct{}
	queued  []time.Time
	counts  fakeCounts
	open    int
	permits int
	log     bytes.Buffer
}

// fakeCounts is what has happened since the last call of measure.
type fakeCounts struct {
	requests, searches, withoutVersion int
	jobs, jobsWithoutRoom              int
	longestPickup                      time.Duration
}

// simulate runs the test beside that many pollers, and checks that they end and give all capacity back.
func simulate(t *testing.T, pollers int, server fakeServer, test func(*testing.T, *fakeQueue)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		q := &fakeQueue{fakeServer: server, stop: stop, release: make(chan struct{})}
		q.pollers = newPollers(q, pollers, newPacer(checkInterval, defaultAnswerTimeout), slog.New(slog.NewTextHandler(q, nil)))
		q.start(ctx)
		defer func() {
			stop()
			q.running.wait(context.Background())
			if q.permits != 0 {
				t.Errorf("%d permits were not given back", q.permits)
			}
		}()
		test(t, q)
	})
}

func (q *fakeQueue) edit(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
}

func (q *fakeQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.log.Write(line)
}

func (q *fakeQueue) warnings() (count int) {
	q.edit(func() { count = strings.Count(q.log.String(), "level=WARN") })
	return count
}

// measure lets that time pass, and returns what happened in it.
func (q *fakeQueue) measure(span time.Duration) (counts fakeCounts) {
	q.edit(func() { q.counts = fakeCounts{} })
	time.Sleep(span)
	synctest.Wait()
	q.edit(func() { counts = q.counts })
	return counts
}

func (q *fakeQueue) openAndPermits() (open, permits int) {
	q.edit(func() { open, permits = q.open, q.permits })
	return open, permits
}

func (q *fakeQueue) endLongPollsLocked() {
	close(q.release)
	q.release = make(chan struct{})
}

// enqueueIn changes the queue's version after that time, and adds that many jobs.
func (q *fakeQueue) enqueueIn(delay time.Duration, jobs int) {
	time.AfterFunc(delay, func() {
		q.edit(func() {
			for range jobs {
				q.queued = append(q.queued, time.Now())
			}
			q.version++
			q.endLongPollsLocked()
		})
	})
}

func (q *fakeQueue) requestJob(version string) (gitlab.Answer, error) {
	q.mu.Lock()
	q.open++
	q.counts.requests++
	if version == "" {
		q.counts.withoutVersion++
	}
	server, n := q.fakeServer, q.counts.requests
	q.mu.Unlock()
	defer q.edit(func() { q.open-- })

	time.Sleep(server.latency)
	if server.intercept != nil {
		if got := server.intercept(n, version); got != nil {
			return got.Answer, got.err
		}
	}
	q.mu.Lock()
	current, release := fmt.Sprint("v", q.version), q.release
	q.mu.Unlock()
	answer := gitlab.Answer{LongPolling: server.longPoll > 0}
	switch {
	case version != current:
		time.Sleep(server.search)
		q.edit(func() { answer.Job = q.searchQueueLocked() })
	case server.longPoll > 0:
		select {
		case <-release:
		case <-time.After(server.longPoll):
		}
		return answer, nil
	}
	if answer.Job == nil {
		answer.Version = current
	}
	return answer, nil
}

func (q *fakeQueue) searchQueueLocked() *gitlab.Payload {
	q.counts.searches++
	if len(q.queued) == 0 {
		return nil
	}
	q.counts.longestPickup = max(q.counts.longestPickup, time.Since(q.queued[0]))
	q.queued = q.queued[1:]
	return &gitlab.Payload{}
}

type fakePermit struct {
	queue    *fakeQueue
	released bool
}

func (q *fakeQueue) acquirePermit(ctx context.Context) requestPermit {
	if ctx.Err() != nil {
		return nil
	}
	q.edit(func() { q.permits++ })
	return &fakePermit{queue: q}
}

func (p *fakePermit) scarce() (scarce bool) {
	p.queue.edit(func() { scarce = p.queue.scarce })
	return scarce
}

func (*fakePermit) isPaused() bool { return false }

func (p *fakePermit) releaseEarly() {
	p.released = true
	p.queue.edit(func() { p.queue.permits-- })
}

func (p *fakePermit) startJobOrRelease(got requestResult) {
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if !p.released {
		q.permits--
	}
	if got.Job != nil {
		q.counts.jobs++
	}
	if got.Job != nil && p.released {
		q.counts.jobsWithoutRoom++
	}
}

// refusal is GitLab's own answer with that status.
func refusal(code int, retryAfter string) error {
	return statusError(code, retryAfter, fmt.Sprintf(`{"message":"%d %s"}`, code, http.StatusText(code)))
}

// proxyPage is an answer that GitLab did not write.
func proxyPage(code int) error { return statusError(code, "", "<html>Blocked</html>") }

func statusError(code int, retryAfter, body string) error {
	return gitlab.NewStatusError(&http.Response{
		StatusCode: code,
		Header:     http.Header{"Retry-After": {retryAfter}},
		Body:       io.NopCloser(strings.NewReader(body)),
		Request:    httptest.NewRequest(http.MethodPost, "/", nil),
	})
}
