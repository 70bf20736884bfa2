package drill

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// gate keeps the simulator from answering some requests. That holds a job at a known point for as long as the drill
// needs, which a script could not do with nothing but sh.
type gate struct {
	pathSuffix string
	reached    atomic.Bool
	opened     chan struct{}
	open       func()
}

// gates is HTTP middleware in front of the simulator. It holds or refuses requests, and records when checkouts begin.
type gates struct {
	// refuseJobRequests answers job requests with 409. Holding one at a gate would give it a job after its manager was killed.
	refuseJobRequests atomic.Bool

	mu  sync.Mutex
	all []*gate
	// checkouts has the time at which each job's token was first shown to git.
	checkouts map[string]time.Time
}

func (g *gates) checkoutOf(job *gitlabsim.Job) (time.Time, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	began, ok := g.checkouts[job.Token()]
	return began, ok
}

// closeAt adds a closed gate, which holds the requests whose path has that suffix until it is opened.
func (g *gates) closeAt(pathSuffix string) *gate {
	added := &gate{pathSuffix: pathSuffix, opened: make(chan struct{})}
	added.open = sync.OnceFunc(func() { close(added.opened) })
	g.mu.Lock()
	defer g.mu.Unlock()
	g.all = append(g.all, added)
	return added
}

func (g *gates) wrap(next http.Handler) http.Handler {
	g.checkouts = map[string]time.Time{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.refuseJobRequests.Load() && strings.HasSuffix(r.URL.Path, "/jobs/request") {
			w.WriteHeader(http.StatusConflict)
			return
		}
		g.mu.Lock()
		all := g.all
		if _, token, ok := r.BasicAuth(); ok && g.checkouts[token].IsZero() {
			g.checkouts[token] = time.Now()
		}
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
