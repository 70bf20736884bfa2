package docker

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

// standIn connects to a server that gives that answer to /version, and leaves the rest to the handler.
func standIn(t *testing.T, version string, handler http.HandlerFunc) *daemon {
	t.Helper()
	var server struct{ APIVersion string }
	if err := json.Unmarshal([]byte(version), &server); err != nil {
		t.Fatal(err)
	}
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", server.APIVersion)
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path = strings.TrimPrefix(r.URL.Path, "/v"+server.APIVersion); r.URL.Path {
		case "/_ping":
		case "/version":
			fmt.Fprint(w, version)
		default:
			handler(w, r)
		}
	}))
	t.Cleanup(listening.Close)
	d, err := connect(t.Context(), &config.Docker{Host: "tcp://" + listening.Listener.Addr().String()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// containerdStore answers for alpine:3 as Docker 29 does. The first of its architectures is the daemon's.
type containerdStore struct {
	architectures []string
	// nameMoves gives the name to another image after the first look, as another job's pull may.
	nameMoves, moved bool
}

func (s *containerdStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/images/create" {
		s.architectures = append(s.architectures, strings.TrimPrefix(r.FormValue("platform"), "linux/"))
		return
	}
	id, platform := "sha256:index", ocispec.Platform{Architecture: s.architectures[0]}
	if json.Unmarshal([]byte(r.FormValue("platform")), &platform) == nil {
		id = "sha256:manifest"
	}
	user := "user-of-" + platform.Architecture
	if s.moved && r.URL.Path == "/images/alpine:3/json" {
		id, user = "sha256:other", "other"
	}
	if s.moved = s.nameMoves; !slices.Contains(s.architectures, platform.Architecture) {
		http.Error(w, "image with reference alpine:3 was found but does not provide the specified platform", http.StatusNotFound)
		return
	}
	fmt.Fprintf(w, `{"Id": %q, "Descriptor": {"digest": %[1]q}, "Os": "linux", "Architecture": %q, "Config": {"User": %q}}`, id, platform.Architecture, user)
}

func TestAPlatformIsPickedFromTheContainerdStore(t *testing.T) {
	for _, c := range []struct {
		name, api, platform, policy, want string
		store                             containerdStore
	}{
		{"pulled beside another", "1.52", "linux/arm64", "if-not-present", "sha256:index user-of-arm64", containerdStore{architectures: []string{"amd64"}}},
		{"the name moves", "1.52", "linux/arm64", "never", "sha256:index user-of-arm64", containerdStore{architectures: []string{"amd64", "arm64"}, nameMoves: true}},
		{"absent", "1.52", "linux/arm64", "never", "is not on the daemon for arm64, only for amd64", containerdStore{architectures: []string{"amd64"}}},
		{"none is asked for", "1.52", "", "never", "sha256:index user-of-amd64", containerdStore{architectures: []string{"amd64", "arm64"}}},
		{"a daemon that cannot be asked", "1.48", "linux/amd64", "never", "sha256:index user-of-amd64", containerdStore{architectures: []string{"amd64"}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := standIn(t, fmt.Sprintf(`{"ApiVersion": %q, "Os": "linux", "Arch": "amd64"}`, c.api), c.store.ServeHTTP)
			wanted := job.Container{Image: "alpine:3", Platform: c.platform, PullPolicies: []string{c.policy}}
			found, err := puller{d, registry.NewKeychain(job.Logins{}), func(string) {}}.provide(t.Context(), wanted)
			got := fmt.Sprint(err)
			if err == nil {
				got = found.ID + " " + found.Config.User
			}
			if !strings.HasSuffix(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
