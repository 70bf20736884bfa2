package drill

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// gate keeps the simulator from answering some requests. That holds a job at a known point for as long as the drill
// needs, which a script could not do with nothing but sh.
type gate struct {
	pathSuffix string
	reached    atomic.Bool
	opened     chan struct{}
	open       func()
}

type gates struct {
	mu  sync.Mutex
	all []*gate
}

// shut holds the requests whose path has that ending, until the gate is opened.
func (g *gates) shut(pathSuffix string) *gate {
	added := &gate{pathSuffix: pathSuffix, opened: make(chan struct{})}
	added.open = sync.OnceFunc(func() { close(added.opened) })
	g.mu.Lock()
	defer g.mu.Unlock()
	g.all = append(g.all, added)
	return added
}

func (g *gates) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		all := g.all
		g.mu.Unlock()
		for _, gate := range all {
			if strings.HasSuffix(r.URL.Path, gate.pathSuffix) {
				gate.reached.Store(true)
				<-gate.opened
			}
		}
		next.ServeHTTP(w, r)
	})
}
