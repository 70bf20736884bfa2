package kubernetes

import (
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/executor"
)

// maxBacklog is how many creates may be unanswered before the executor reserves no more room.
// GitLab hands out jobs faster than an API server takes their pods. Those in between would fill the manager's memory and its journal.
const maxBacklog = 32

// createBacklog counts the creates that wait for api_qps or for the API server's answer. Its zero value is ready.
type createBacklog struct {
	mu      sync.Mutex
	creates int
	shrunk  broadcast.Signal
}

// add counts one create until done is called.
func (b *createBacklog) add() (done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.creates++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.creates--
		if b.creates < maxBacklog {
			b.shrunk.Notify()
		}
	}
}

// checkRoom returns an *executor.NoRoomError while the backlog is full.
func (b *createBacklog) checkRoom() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.creates < maxBacklog {
		return nil
	}
	return &executor.NoRoomError{Changed: b.shrunk.Next(), Retry: time.Second, Brief: true}
}
