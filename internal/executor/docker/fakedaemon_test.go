package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/api/types/volume"
)

// fakeDaemon serves the part of Docker's API that the executor uses, in memory. It plays the agents too.
// The suites in test/e2e run the same code on a real daemon.
type fakeDaemon struct {
	t       *testing.T
	version system.VersionResponse
	conns   chan net.Conn
	closed  chan struct{}

	mu sync.Mutex
	// changed is closed, and replaced, when a container exits or is removed.
	changed    chan struct{}
	lastID     int
	containers []*fakeContainer
	networks   []network.Summary
	volumes    []volume.Volume
	// images are on the daemon, and pullable are in its registries.
	images   map[string]image.InspectResponse
	pullable map[string]image.InspectResponse
	// starts counts the starts of each job's agent.
	starts map[int64]int
	// steps has the name of each request so far, such as "start helper".
	steps  []string
	faults map[string]*fault
}

// fault answers a step's next requests in the daemon's place. It calls serve to let one take effect.
type fault struct {
	times  int
	answer func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)
}

const (
	always = -1

	agentImage   = "berth:test"
	buildImage   = "alpine:3"
	serviceImage = "postgres:17"
)

func dockerVersion() system.VersionResponse {
	return system.VersionResponse{Version: "28.0.0", APIVersion: "1.48", Os: "linux", Arch: "amd64"}
}

func podmanVersion() system.VersionResponse {
	return system.VersionResponse{
		Version: "5.4.2", APIVersion: "1.41", Os: "linux", Arch: "amd64",
		Components: []system.ComponentVersion{{Name: "Podman Engine"}},
	}
}

func newFakeDaemon(t *testing.T, version system.VersionResponse) *fakeDaemon {
	d := &fakeDaemon{
		t:       t,
		version: version,
		conns:   make(chan net.Conn),
		closed:  make(chan struct{}),
		changed: make(chan struct{}),
		images:  map[string]image.InspectResponse{agentImage: imageOf(t, "sha256:agent", `{}`)},
		pullable: map[string]image.InspectResponse{
			buildImage:   imageOf(t, "sha256:alpine", `{}`),
			serviceImage: imageOf(t, "sha256:postgres", `{"Cmd": ["postgres"], "ExposedPorts": {"5432/tcp": {}}}`),
		},
		starts: map[int64]int{},
		faults: map[string]*fault{},
	}
	server := &http.Server{Handler: d.routes()}
	go func() { _ = server.Serve(d) }()
	t.Cleanup(func() { _ = server.Close() })
	return d
}

func imageOf(t *testing.T, id, config string) image.InspectResponse {
	found := image.InspectResponse{ID: id, Os: "linux", Architecture: "amd64"}
	must(t, json.Unmarshal([]byte(config), &found.Config))
	return found
}

func (d *fakeDaemon) isPodman() bool { return len(d.version.Components) > 0 }

// Accept implements net.Listener.
func (d *fakeDaemon) Accept() (net.Conn, error) {
	select {
	case conn := <-d.conns:
		return conn, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (d *fakeDaemon) Close() error {
	close(d.closed)
	return nil
}

// Addr implements net.Listener.
func (*fakeDaemon) Addr() net.Addr { return &net.UnixAddr{Name: "fake", Net: "unix"} }

// link is one manager's connection to the daemon.
type link struct {
	daemon *fakeDaemon

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func (l *link) dial(context.Context) (net.Conn, error) {
	refused := &net.OpError{Op: "dial", Net: "unix", Err: syscall.ECONNREFUSED}
	near, far := net.Pipe()
	l.mu.Lock()
	down := l.down
	l.conns = append(l.conns, far)
	l.mu.Unlock()
	if down {
		return nil, refused
	}
	select {
	case l.daemon.conns <- far:
		return near, nil
	case <-l.daemon.closed:
		return nil, refused
	}
}

// cut breaks the open connections, and refuses new ones until restore.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}

func (l *link) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

var roleInName = regexp.MustCompile(`helper|build|service|step-runner|beacon|keeper`)

func (d *fakeDaemon) routes() http.Handler {
	mux := http.NewServeMux()
	for _, route := range []struct {
		pattern, step string
		serve         http.HandlerFunc
	}{
		{"/_ping", "ping", func(http.ResponseWriter, *http.Request) {}},
		{"GET /version", "version", func(w http.ResponseWriter, _ *http.Request) { reply(w, d.version) }},
		{"POST /containers/create", "create", d.locked(d.createContainerLocked)},
		{"GET /containers/json", "list", d.locked(d.listContainersLocked)},
		{"GET /containers/{name}/json", "inspect", d.onContainer(d.inspectLocked)},
		{"POST /containers/{name}/start", "start", d.onContainer(d.startLocked)},
		{"POST /containers/{name}/kill", "kill", d.onContainer(d.killLocked)},
		{"POST /containers/{name}/rename", "rename", d.onContainer(d.renameLocked)},
		{"DELETE /containers/{name}", "remove", d.onContainer(d.deleteLocked)},
		{"PUT /containers/{name}/archive", "write", d.onContainer(d.writeFilesLocked)},
		{"GET /containers/{name}/archive", "read", d.onContainer(readFile)},
		{"GET /containers/{name}/logs", "logs", d.onContainer(readLogs)},
		{"POST /containers/{name}/stop", "stop", d.stop},
		{"POST /containers/{name}/wait", "wait", d.wait},
		{"POST /containers/{name}/attach", "attach", d.attach},
		{"POST /commit", "commit", d.locked(d.commitLocked)},
		{"GET /images/{image...}", "inspect image", d.locked(d.inspectImageLocked)},
		{"POST /images/create", "pull", d.locked(d.pullLocked)},
		{"POST /images/load", "load", d.locked(d.loadLocked)},
		{"POST /networks/create", "create network", d.locked(d.createNetworkLocked)},
		{"GET /networks", "list networks", d.locked(d.listNetworksLocked)},
		{"GET /networks/bridge", "inspect bridge", serveBridge},
		{"POST /networks/{network}/disconnect", "disconnect", d.locked(d.disconnectLocked)},
		{"DELETE /networks/{network}", "remove network", d.locked(d.removeNetworkLocked)},
		{"POST /volumes/create", "create volume", d.locked(d.createVolumeLocked)},
		{"GET /volumes", "list volumes", d.locked(d.listVolumesLocked)},
		{"DELETE /volumes/{volume}", "remove volume", d.locked(d.removeVolumeLocked)},
	} {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			role := roleInName.FindString(r.PathValue("name") + r.URL.Query().Get("name"))
			if fault := d.record(strings.TrimSpace(route.step + " " + role)); fault != nil {
				fault.answer(w, r, route.serve)
			} else {
				route.serve(w, r)
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", d.version.APIVersion)
		w.Header().Set("Content-Type", "application/json")
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/v"+d.version.APIVersion)
		mux.ServeHTTP(w, r)
	})
}

// record notes a step, and returns its fault or nil.
func (d *fakeDaemon) record(step string) *fault {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.steps = append(d.steps, step)
	found := d.faults[step]
	if found == nil || found.times == 0 {
		return nil
	}
	found.times--
	return found
}

// locked runs a handler under the lock. It reads the request before, and writes the reply after, since both can block.
func (d *fakeDaemon) locked(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		recorded := httptest.NewRecorder()
		d.edit(func() { serve(recorded, r) })
		maps.Copy(w.Header(), recorded.Header())
		w.WriteHeader(recorded.Code)
		_, _ = recorded.Body.WriteTo(w)
	}
}

func (d *fakeDaemon) edit(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func reply[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	reply(w, map[string]string{"message": fmt.Sprintf(format, args...)})
}

func decode[T any](t *testing.T, r *http.Request) (body T) {
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		t.Errorf("%s %s: %v", r.Method, r.URL, err)
	}
	return body
}

// matchesFilters reports whether an object passes the request's filters by name and label.
func matchesFilters(r *http.Request, name string, labels map[string]string) bool {
	var filters map[string]map[string]bool
	_ = json.Unmarshal([]byte(r.FormValue("filters")), &filters) // there may be none
	for label := range filters["label"] {
		if key, value, _ := strings.Cut(label, "="); labels[key] != value {
			return false
		}
	}
	for part := range filters["name"] {
		if !strings.Contains(name, part) {
			return false
		}
	}
	return true
}

// intercept lets answer take the step's next requests.
func (d *fakeDaemon) intercept(step string, times int, answer func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)) {
	d.edit(func() { d.faults[step] = &fault{times, answer} })
}

// fail refuses the step's next requests with a server's error.
func (d *fakeDaemon) fail(step string, times int, message string) {
	d.intercept(step, times, func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		refuse(w, http.StatusInternalServerError, "%s", message)
	})
}

// loseRequest breaks the connection of the step's next request before it takes effect.
func (d *fakeDaemon) loseRequest(step string) {
	d.intercept(step, 1, func(http.ResponseWriter, *http.Request, http.HandlerFunc) { panic(http.ErrAbortHandler) })
}

// loseReply breaks the connection of the step's next request after it has taken effect.
func (d *fakeDaemon) loseReply(step string) {
	d.intercept(step, 1, func(_ http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		serve(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
}

func (d *fakeDaemon) stepsSoFar() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.steps)
}

func (d *fakeDaemon) count(step string) int {
	return len(slices.DeleteFunc(d.stepsSoFar(), func(each string) bool { return each != step }))
}
