package manager

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
)

// waiters records the order in which slots are granted. It needs a synctest bubble.
type waiters struct {
	t       *testing.T
	limiter *limiter
	granted chan string
}

func newWaiters(t *testing.T, capacity int) *waiters {
	l := newLimiter()
	l.setConcurrent(capacity)
	return &waiters{t: t, limiter: l, granted: make(chan string, 100)}
}

// join queues for a slot, for the runner that the name's first letter stands for.
func (w *waiters) join(ctx context.Context, name string, limit int, priority slotPriority) *slot {
	slot := w.limiter.newSlot(runnerKey{name: name[:1]}, limit)
	go func() {
		if slot.acquire(ctx, priority) {
			w.granted <- name
		}
	}()
	synctest.Wait()
	return slot
}

// expect checks who has been granted a slot since the last call.
func (w *waiters) expect(want ...string) {
	w.t.Helper()
	synctest.Wait()
	var got []string
	for len(w.granted) > 0 {
		got = append(got, <-w.granted)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("slots granted (-want +got):\n%s", diff)
	}
}

func TestSlots(t *testing.T) {
	for name, test := range map[string]func(ctx context.Context, w *waiters){
		"waiters are served in turn, so one that comes back goes last": func(ctx context.Context, w *waiters) {
			a := w.join(ctx, "a1", 0, requestPriority)
			b := w.join(ctx, "b1", 0, requestPriority)
			w.expect("a1")
			a.release()
			w.join(ctx, "a2", 0, requestPriority)
			w.expect("b1")
			b.release()
			w.expect("a2")
		},
		"a runner at its limit does not hold up those behind it": func(ctx context.Context, w *waiters) {
			w.limiter.setConcurrent(3)
			a := w.join(ctx, "a1", 1, requestPriority)
			w.join(ctx, "a2", 1, requestPriority)
			w.join(ctx, "b1", 1, requestPriority)
			w.expect("a1", "b1")
			a.release()
			w.expect("a2")
		},
		"jobs go before requests, and among themselves in turn": func(ctx context.Context, w *waiters) {
			holder := w.join(ctx, "holder", 0, requestPriority)
			w.join(ctx, "request", 0, requestPriority)
			first, second := w.join(ctx, "job1", 0, jobPriority), w.join(ctx, "job2", 0, jobPriority)
			w.expect("holder")
			holder.release()
			w.expect("job1")
			first.release()
			w.expect("job2")
			second.release()
			w.expect("request")
		},
		"a forced slot exceeds the capacity, and is paid back before another is granted": func(ctx context.Context, w *waiters) {
			a := w.join(ctx, "a", 0, requestPriority)
			adopted := w.limiter.newSlot(runnerKey{}, 0)
			adopted.forceAcquire()
			adopted.forceAcquire()
			w.join(ctx, "b", 0, requestPriority)
			a.release()
			w.expect("a")
			adopted.release()
			w.expect("b")
		},
		"a smaller capacity takes nothing away, and a larger one serves waiters": func(ctx context.Context, w *waiters) {
			a := w.join(ctx, "a", 0, requestPriority)
			w.join(ctx, "b", 0, requestPriority)
			w.limiter.setConcurrent(0)
			a.release()
			w.expect("a")
			w.limiter.setConcurrent(1)
			w.expect("b")
		},
		"a waiter that gives up leaves the queue": func(ctx context.Context, w *waiters) {
			a := w.join(ctx, "a", 0, requestPriority)
			impatient, giveUp := context.WithCancel(ctx)
			w.join(impatient, "b", 0, requestPriority)
			w.join(ctx, "c", 0, requestPriority)
			giveUp()
			w.expect("a")
			a.release()
			w.expect("c")
		},
		"releasing twice frees one place": func(ctx context.Context, w *waiters) {
			a := w.join(ctx, "a", 0, requestPriority)
			w.join(ctx, "b", 0, requestPriority)
			w.join(ctx, "c", 0, requestPriority)
			a.release()
			a.release()
			w.expect("a", "b")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t.Context(), newWaiters(t, 1)) })
		})
	}
}
