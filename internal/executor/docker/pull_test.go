package docker

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/jsonstream"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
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
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/v"+server.APIVersion)
		switch r.URL.Path {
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
	s.moved = s.nameMoves
	if !slices.Contains(s.architectures, platform.Architecture) {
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
			found, err := puller{daemon: d, keychain: registry.NewKeychain(job.Logins{}), logLine: func(string) {}}.ensureImage(t.Context(), wanted)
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

func TestPullPoliciesAreTriedInOrder(t *testing.T) {
	for _, c := range []struct {
		name, policy    string
		local, pullable bool
		pulls           int
		// failure is empty for a job that runs.
		failure string
	}{
		{"always pulls an image that is there", `"always"`, true, true, 1, ""},
		{"always does not fall back by itself", `"always"`, true, false, 1, "manifest unknown. Check the image's name"},
		{"if-not-present takes an image that is there", `"if-not-present"`, true, true, 0, ""},
		{"if-not-present pulls an image that is missing", `"if-not-present"`, false, true, 1, ""},
		{"never fails for an image that is missing", `"never"`, false, true, 0, "is not on the daemon, and the pull policy allows no pull"},
		{"the second policy follows a failed pull", `["always", "if-not-present"]`, true, false, 1, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				if c.local {
					d.images[buildImage] = d.pullable[buildImage]
				}
				if !c.pullable {
					delete(d.pullable, buildImage)
				}
				running := d.open("pull_policy = " + c.policy).run()
				if c.failure == "" {
					running.succeed()
				} else {
					running.wantFailure(gitlab.ImagePullFailure, c.failure)
				}
				equal(t, "pulls", d.count("pull"), c.pulls)
			})
		})
	}
}

func TestOnlyAPullThatMayYetSucceedIsTriedAgain(t *testing.T) {
	for _, c := range []struct {
		message string
		pulls   int
		cause   job.Cause
		advice  string
	}{
		{"toomanyrequests: You have reached your pull rate limit", 4, job.CauseRegistry, "use a mirror"},
		{"unauthorized: authentication required", 1, job.CauseImage, "credentials for its registry"},
	} {
		onDocker(t, func(t *testing.T, d *fakeDaemon) {
			d.intercept("pull", always, func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
				reply(w, jsonstream.Message{Error: &jsonstream.Error{Message: c.message}})
			})
			failure := d.open().run().wantFailure(gitlab.ImagePullFailure, c.message, c.advice)
			equal(t, "the cause", failure.Cause, c.cause)
			equal(t, "pulls", d.count("pull"), c.pulls)
		})
	}
}

func TestAPullSendsTheJobsLoginAndLogsOnlyItsSource(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.intercept("pull", 1, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			login, err := authconfig.Decode(r.Header.Get("X-Registry-Auth"))
			if err != nil || login.Username != "ci" || login.Password != "hunter2" {
				t.Errorf("the pull has the login %+v (%v)", login, err)
			}
			serve(w, r)
		})
		m := d.open()
		m.run(withVariable("DOCKER_AUTH_CONFIG", `{"auths": {"docker.io": {"username": "ci", "password": "hunter2"}}}`)).succeed()
		equal(t, "the job's log", m.jobLog.String(), "Pulling alpine:3 with a login from $DOCKER_AUTH_CONFIG...\nThe image alpine:3 is sha256:alpine\n")
	})
}

func TestASlowPullReportsItsProgressLessAndLessOften(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.images[buildImage] = d.pullable[buildImage]
		d.intercept("pull", 1, func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			reply(w, jsonstream.Message{ID: "small", Status: "Pull complete"})
			reply(w, jsonstream.Message{ID: "cached", Status: "Already exists"})
			for second := range int64(11) {
				reply(w, jsonstream.Message{ID: "large", Status: "Downloading", Progress: &jsonstream.Progress{Current: second * 1e6, Total: 10e6}})
				_ = http.NewResponseController(w).Flush()
				time.Sleep(time.Second)
			}
		})
		m := d.open()
		m.run().succeed()
		equal(t, "the job's log", strings.Split(m.jobLog.String(), "\n")[1:5], []string{
			"  alpine:3: 3MB downloaded, 1 of 2 layers unpacked",
			"  alpine:3: 5MB downloaded, 1 of 2 layers unpacked",
			"  alpine:3: 8MB downloaded, 1 of 2 layers unpacked",
			"The image alpine:3 is sha256:alpine",
		})
	})
}

func TestAPullThatMakesNoProgressFails(t *testing.T) {
	onDocker(t, func(_ *testing.T, d *fakeDaemon) {
		d.intercept("pull", always, func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		d.open().run().wantFailure(gitlab.ImagePullFailure, "the pull made no progress for 10m0s")
	})
}
