package command

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/test/emulator"
)

// hetznerServer is what the fake keeps of a server.
type hetznerServer struct{ status, group string }

// fakeHetzner is the part of Hetzner Cloud's API that hcloud calls for the example.
type fakeHetzner struct {
	mu      sync.Mutex
	servers map[int]hetznerServer
	lastID  int
	// limit is the project's on servers.
	limit int
}

func (h *fakeHetzner) add(status, group string) {
	h.lastID++
	h.servers[h.lastID] = hetznerServer{status, group}
}

func (h *fakeHetzner) render(id int) string {
	return fmt.Sprintf(`{"id": %d, "name": "server", "status": %q, "public_net": {"ipv4": {"ip": "192.0.2.%[1]d"}, "ipv6": {"ip": "2001:db8::/64"}}}`, id, h.servers[id].status)
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error": {"code": %q, "message": "refused"}}`, code)
}

const finishedAction = `{"id": 1, "status": "success", "progress": 100}`

func (h *fakeHetzner) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	resource, idText, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	id, _ := strconv.Atoi(idText)
	_, exists := h.servers[id]
	request := r.Method + " " + resource
	switch {
	case r.Header.Get("Authorization") != "Bearer token":
		refuse(w, http.StatusUnauthorized, "unauthorized")
	case request == "GET server_types":
		fmt.Fprint(w, `{"server_types": [{"id": 1, "name": "cx33", "architecture": "x86"}]}`)
	case request == "GET images":
		fmt.Fprint(w, `{"images": [{"id": 1, "name": "docker-ce", "architecture": "x86"}]}`)
	case request == "GET ssh_keys":
		fmt.Fprint(w, `{"ssh_keys": [{"id": 1, "name": "berth"}]}`)
	case request == "GET actions":
		fmt.Fprintf(w, `{"action": %s, "actions": [%[1]s]}`, finishedAction)
	case request == "POST servers":
		h.create(w, r)
	case request == "GET servers" && idText == "":
		h.list(w, r)
	case request == "GET servers" && exists:
		fmt.Fprintf(w, `{"server": %s}`, h.render(id))
	case request == "DELETE servers" && exists:
		delete(h.servers, id)
		fmt.Fprintf(w, `{"action": %s}`, finishedAction)
	default:
		refuse(w, http.StatusNotFound, "not_found")
	}
}

func (h *fakeHetzner) create(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Labels  map[string]string
		SSHKeys []int `json:"ssh_keys"`
	}
	switch {
	case json.NewDecoder(r.Body).Decode(&request) != nil || len(request.SSHKeys) == 0:
		refuse(w, http.StatusBadRequest, "invalid_input")
	case len(h.servers) >= h.limit:
		refuse(w, http.StatusForbidden, "resource_limit_exceeded")
	default:
		h.add("running", request.Labels["berth"])
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"server": %s, "action": %s}`, h.render(h.lastID), finishedAction)
	}
}

// list has one server on each page.
func (h *fakeHetzner) list(w http.ResponseWriter, r *http.Request) {
	selector := r.URL.Query().Get("label_selector")
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(h.servers)), func(id int) bool { return selector != "" && selector != "berth="+h.servers[id].group })
	page, _ := strconv.Atoi(r.URL.Query().Get("page"))
	page = max(page, 1)
	server, next := "", "null"
	if page <= len(ids) {
		server = h.render(ids[page-1])
	}
	if page < len(ids) {
		next = strconv.Itoa(page + 1)
	}
	fmt.Fprintf(w, `{"servers": [%s], "meta": {"pagination": {"page": %d, "next_page": %s}}}`, server, page, next)
}

// openHetzner returns the example, with the real hcloud and a fake API.
func openHetzner(t *testing.T, cloud *fakeHetzner) *Provider {
	t.Helper()
	hcloud := emulator.Find(t, "hcloud/usr/bin/hcloud")
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	t.Setenv("PATH", filepath.Dir(hcloud)+":"+os.Getenv("PATH"))
	t.Setenv("HCLOUD_CONFIG", filepath.Join(t.TempDir(), "cli.toml"))
	t.Setenv("HCLOUD_ENDPOINT", server.URL)
	t.Setenv("HCLOUD_TOKEN", "token")
	t.Setenv("HETZNER_POLL_INTERVAL", "10ms")
	provider, err := Open("../../../deploy/providers/hetzner")
	if err != nil {
		t.Fatal(err)
	}
	return provider
}

func expectListing(t *testing.T, provider *Provider, want map[string]pool.State) {
	t.Helper()
	listing, err := provider.List(t.Context())
	got := map[string]pool.State{}
	for _, instance := range listing.Instances {
		got[instance.ID] = instance.State
		if instance.Address != "192.0.2."+instance.ID+":22" {
			t.Errorf("got %+v", instance)
		}
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestTheHetznerExampleListsOnlyItsOwnServers(t *testing.T) {
	cloud := &fakeHetzner{servers: map[int]hetznerServer{}}
	for _, status := range []string{"initializing", "off", "running", "migrating", "deleting"} {
		cloud.add(status, "ci")
	}
	cloud.add("running", "other")
	provider := openHetzner(t, cloud)
	expectListing(t, provider, map[string]pool.State{"1": pool.StateCreating, "2": pool.StateCreating, "3": pool.StateRunning, "4": pool.StateRunning, "5": pool.StateDeleting})

	t.Setenv("HCLOUD_TOKEN", "revoked")
	if _, err := provider.List(t.Context()); !strings.Contains(fmt.Sprint(err), "unauthorized") {
		t.Errorf("got %v", err)
	}
}

func TestTheHetznerExampleCreatesAndDeletesServers(t *testing.T) {
	cloud := &fakeHetzner{servers: map[int]hetznerServer{}, limit: 4}
	cloud.add("running", "other")
	provider := openHetzner(t, cloud)
	expectListing(t, provider, map[string]pool.State{})
	if err := provider.Create(t.Context(), 2); err != nil {
		t.Fatal(err)
	}
	if err := provider.Create(t.Context(), 2); !strings.Contains(fmt.Sprint(err), "resource_limit_exceeded") {
		t.Errorf("got %v", err)
	}
	for range 2 { // the second time, all have gone
		if err := provider.Delete(t.Context(), []string{"1", "2", "3", "44"}); err != nil {
			t.Fatal(err)
		}
	}
	expectListing(t, provider, map[string]pool.State{"4": pool.StateRunning})
	t.Setenv("HETZNER_GROUP", "other")
	expectListing(t, provider, map[string]pool.State{"1": pool.StateRunning})
}
