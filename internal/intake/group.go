package intake

import (
	"context"
	"sync"
)

// group counts goroutines. Unlike with a WaitGroup, a wait can be given up, and more may start during one.
type group struct {
	mu    sync.Mutex
	count int
	empty chan struct{}
}

func (g *group) start(work func()) {
	g.enter()
	go func() {
		defer g.leave()
		work()
	}()
}

func (g *group) enter() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count++
	if g.count == 1 {
		g.empty = make(chan struct{})
	}
}

func (g *group) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count--
	if g.count == 0 {
		close(g.empty)
	}
}

// wait returns false if ctx ends before the last goroutine does.
func (g *group) wait(ctx context.Context) bool {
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
