package manager

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// stallNext makes the next request wait for that long, and then end so. The channel is closed when it has arrived.
func (q *fakeQueue) stallNext(span time.Duration, end requestResult) <-chan struct{} {
	arrived := make(chan struct{})
	var once sync.Once
	q.edit(func() {
		q.intercept = func(int, string) (got *requestResult) {
			once.Do(func() { got = &end })
			if got != nil {
				close(arrived)
				time.Sleep(span)
			}
			return got
		}
	})
	return arrived
}

var lateJob = requestResult{Answer: gitlab.Answer{Job: &gitlab.Payload{}}}

func TestAnOverdueRequestIsReplacedAndItsJobStillTaken(t *testing.T) {
	for _, longPoll := range []time.Duration{0, workhorseDefault, usualLongPoll} {
		t.Run(longPoll.String(), func(t *testing.T) {
			simulate(t, 1, fakeServer{longPoll: longPoll, search: 20 * ms}, func(t *testing.T, q *fakeQueue) {
				time.Sleep(10 * time.Second)
				<-q.stallNext(150*time.Second, lateJob)
				q.enqueueIn(ms, 1)
				if got := q.measure(55 * time.Second); got.requests > 0 || q.warnings() > 0 {
					t.Errorf("the request was replaced early: %+v", got)
				}
				if got := q.measure(30 * time.Second); got.jobs != 1 || q.warnings() != 1 || q.overdue.count() != 1 || q.trouble() != nil {
					t.Errorf("got %+v, %d warnings, %d overdue, and trouble %v", got, q.warnings(), q.overdue.count(), q.trouble())
				}
				if got := q.measure(70 * time.Second); got.jobs != 1 || got.jobsWithoutRoom != 1 || q.overdue.count() != 0 {
					t.Errorf("got %+v, and %d overdue; want the late job", got, q.overdue.count())
				}
				q.running.mu.Lock()
				defer q.running.mu.Unlock()
				if q.running.count != 1 {
					t.Errorf("%d pollers are left", q.running.count)
				}
			})
		})
	}
}

func TestASilentServerIsATroubleUntilItAnswers(t *testing.T) {
	for _, pollers := range []int{1, 17} {
		back := time.Hour
		simulate(t, pollers, fakeServer{longPoll: usualLongPoll, latency: back}, func(t *testing.T, q *fakeQueue) {
			q.measure(59 * time.Second)
			if q.trouble() != nil {
				t.Errorf("trouble too early: %v", q.trouble())
			}
			if got := q.measure(2 * time.Second); got.requests != pollers || q.trouble() == nil {
				t.Errorf("got %+v, and trouble %v", got, q.trouble())
			}
			time.Sleep(30 * time.Minute)
			if open, permits := q.openAndPermits(); open != 2*pollers+extraOverdueRequests || permits != 0 || q.trouble() == nil {
				t.Errorf("%d pollers: %d requests are open, %d keep their room, and the trouble is %v", pollers, open, permits, q.trouble())
			}
			q.edit(func() { q.latency = 0 })
			time.Sleep(back)
			if open, _ := q.openAndPermits(); open != pollers || q.trouble() != nil {
				t.Errorf("%d pollers: afterwards %d requests are open, and the trouble is %v", pollers, open, q.trouble())
			}
		})
	}
}

func TestTheFailureOfAReplacedRequestIsNoTrouble(t *testing.T) {
	simulate(t, 1, fakeServer{longPoll: usualLongPoll}, func(t *testing.T, q *fakeQueue) {
		time.Sleep(time.Second)
		<-q.stallNext(3*time.Minute, requestResult{err: refusal(http.StatusGatewayTimeout, "")})
		q.measure(3 * time.Minute)
		if q.trouble() != nil || q.overdue.count() != 0 {
			t.Errorf("the trouble is %v, with %d overdue", q.trouble(), q.overdue.count())
		}
	})
}

func TestAnUnusualLongPollTimeIsLearnedAndUnlearned(t *testing.T) {
	simulate(t, 2, fakeServer{longPoll: 5 * time.Minute, search: 20 * ms}, func(t *testing.T, q *fakeQueue) {
		time.Sleep(11 * time.Minute)
		warned := q.warnings()
		if got := q.measure(time.Hour); got.requests > 48 || q.warnings() > warned || q.overdue.count() > 0 {
			t.Errorf("got %+v, %d more warnings, and %d overdue", got, q.warnings()-warned, q.overdue.count())
		}

		q.edit(func() { q.longPoll = usualLongPoll })
		time.Sleep(10 * time.Minute)
		q.enqueueIn(0, 0)
		time.Sleep(100 * ms)
		arrived := q.stallNext(5*time.Minute, lateJob)
		q.enqueueIn(0, 0)
		<-arrived
		q.measure(85 * time.Second)
		if q.overdue.count() != 1 {
			t.Errorf("%d requests are overdue", q.overdue.count())
		}
	})
}

func TestStoppingWaitsForAnOverdueRequestAndSendsNoOther(t *testing.T) {
	for _, stopAfter := range []time.Duration{time.Second, 100 * time.Second} {
		simulate(t, 1, fakeServer{}, func(t *testing.T, q *fakeQueue) {
			time.Sleep(time.Second)
			<-q.stallNext(150*time.Second, lateJob)
			time.Sleep(stopAfter)
			q.stop()
			q.measure(0)
			q.running.wait(context.Background())
			if got := q.counts; got.jobs != 1 || got.requests > 0 {
				t.Errorf("after a stop at %s: %+v", stopAfter, got)
			}
		})
	}
}
