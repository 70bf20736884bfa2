package manager

import (
	"context"
	"sync"
)

// taskGroup counts running tasks. Unlike with a sync.WaitGroup, a wait can be canceled, and tasks may start during one.
type taskGroup struct {
	mu    sync.Mutex
	count int
	empty chan struct{}
}

// start runs work in a goroutine, as one task.
func (g *taskGroup) start(work func()) {
	g.add()
	go func() {
		defer g.done()
		work()
	}()
}

func (g *taskGroup) add() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count++
	if g.count == 1 {
		g.empty = make(chan struct{})
	}
}

func (g *taskGroup) done() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count--
	if g.count == 0 {
		close(g.empty)
	}
}

// wait waits until no task runs. It returns false if ctx ends first.
func (g *taskGroup) wait(ctx context.Context) bool {
	g.mu.Lock()
	count, empty := g.count, g.empty
	g.mu.Unlock()
	if count == 0 {
		return true
	}
	select {
	case <-empty:
		return true
	case <-ctx.Done():
		return false
	}
}
