//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// breakingProxy stands before the daemon. While it is armed, each request of a kind that it has not seen begins an outage.
type breakingProxy struct {
	server  *httptest.Server
	forward http.Handler
	// delivers lets that request take effect, so that only its answer is lost.
	delivers bool

	mu        sync.Mutex
	armed     bool
	awayUntil time.Time
	beacons   map[string]bool
	steps     map[string]bool
	// created counts the job's containers, which tells the two copies into the helper apart.
	created int
}

func newBreakingProxy(t *testing.T, delivers bool) *breakingProxy {
	p := &breakingProxy{delivers: delivers, beacons: map[string]bool{}, steps: map[string]bool{}}
	p.forward = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "docker"}) },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://"))
		}},
		ErrorHandler:  func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	}
	p.server = httptest.NewServer(p)
	t.Cleanup(func() {
		p.server.CloseClientConnections()
		p.server.Close()
	})
	return p
}

func (p *breakingProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	away, isNew := p.note(r)
	if !away && !isNew {
		p.forward.ServeHTTP(w, r)
		return
	}
	if isNew && p.delivers && path.Base(r.URL.Path) != "wait" {
		p.forward.ServeHTTP(httptest.NewRecorder(), r.WithContext(context.WithoutCancel(r.Context())))
	}
	if isNew {
		p.mu.Lock()
		p.awayUntil = time.Now().Add(outageAt(r))
		p.mu.Unlock()
		p.server.CloseClientConnections()
	}
	panic(http.ErrAbortHandler)
}

// outageAt is long for one step only, which keeps the test quick.
func outageAt(r *http.Request) time.Duration {
	if strings.HasSuffix(r.URL.Query().Get("name"), "-build") {
		return 2 * time.Second
	}
	return 50 * time.Millisecond
}

func (p *breakingProxy) note(r *http.Request) (away, isNew bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.awayUntil) {
		return true, false
	}
	object, action := path.Split(r.URL.Path)
	if action == "attach" {
		p.beacons[object] = true
	}
	step := r.Method + " " + r.URL.Path + " " + r.URL.Query().Get("name")
	if r.Method == http.MethodPut {
		step += fmt.Sprint(p.created)
	}
	if !p.armed || p.steps[step] || p.beacons[object] || strings.Contains(step, "beacon") || r.Method == http.MethodDelete {
		return false, false
	}
	p.steps[step] = true
	if strings.Contains(step, "/containers/create") {
		p.created++
	}
	return false, true
}

// arm returns the steps at which the connection has been broken so far.
func (p *breakingProxy) arm(armed bool) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = armed
	return fmt.Sprint(p.steps)
}

// It runs alone, since it does every step twice, which a daemon that other tests keep busy cannot do within rig.Patience.
func TestAJobIsPlacedThoughTheConnectionBreaksAtEveryStep(t *testing.T) {
	leaveToReleaseCheck(t)
	for name, delivers := range map[string]bool{"the request is lost": false, "the answer is lost": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, proxy := newEngine(t), newBreakingProxy(t, delivers)
			e.Start(rig.Config{Table: fmt.Sprintf("host = 'tcp://%s'", proxy.server.Listener.Addr())})
			e.Script("true").Expect(rig.Want{})
			e.expectNoJobs()

			proxy.arm(true)
			service := shellService(serveImage(t, "bin/sh", staticShell(t), nil), "db", `echo "started with $PASSWORD" >>/builds/starts`)
			service.Variables = variables("PASSWORD", "$SECRET")
			e.Enqueue(gitlabsim.Spec{
				Services: []gitlab.Image{service}, Variables: []gitlab.Variable{{Key: "SECRET", Value: "hunter2hunter2", Masked: true}},
				Script: []string{"until cat /builds/starts; do sleep 1; done", "echo 'ran' once"},
			}).Expect(rig.Want{Once: []string{"started with [MASKED]", "ran once"}})
			expectText(t, proxy.arm(false), "/networks/create", "/images/create", "-helper-", "-service-0", "-build", "/start", "PUT ")
			e.expectNoJobs()
		})
	}
}
