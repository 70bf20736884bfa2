package agent

import (
	"github.com/berth-ci/berth/internal/joblog"
)

// A task is work that may start before its turn. Its messages reach the log only once its turn has come.
type task[T any] struct {
	log  *joblog.Held
	work func(joblog.Messages) T
	// done is nil until the work starts, and is closed once result is set.
	done   chan struct{}
	result T
}

func newTask[T any](log *joblog.Log, work func(joblog.Messages) T) *task[T] {
	return &task[T]{log: log.Hold(), work: work}
}

// start begins the work in the background. Finish or wait must follow.
func (t *task[T]) start() {
	t.done = make(chan struct{})
	go func() {
		defer close(t.done)
		t.result = t.work(t.log)
	}()
}

// finish logs the messages, does the work unless it has been started, and returns its result.
func (t *task[T]) finish() T {
	t.log.Release()
	if t.done == nil {
		t.start()
	}
	t.wait()
	return t.result
}

// wait returns once work that has been started is done. It logs nothing.
func (t *task[T]) wait() { <-t.done }
