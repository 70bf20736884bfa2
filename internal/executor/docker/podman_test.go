package docker

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

func podmanStandIn(t *testing.T, release string, handler http.HandlerFunc) *daemon {
	t.Helper()
	return standIn(t, fmt.Sprintf(`{"Version": %q, "ApiVersion": "1.41", "Os": "linux", "Components": [{"Name": "Podman Engine"}]}`, release), handler)
}

func TestAWaitOnPodmanEndsOnlyWithTheContainer(t *testing.T) {
	for release, mayWait := range map[string]bool{"4.3.1": false, "4.10.0": true, "5.4.2": true} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			states := []string{`"Status": "running", "Running": true`, `"Status": "stopping"`, `"Status": "exited"`}
			var looks, waits atomic.Int32
			d := podmanStandIn(t, release, func(w http.ResponseWriter, r *http.Request) {
				if strings.HasSuffix(r.URL.Path, "/wait") {
					waits.Add(1)
					fmt.Fprint(w, `{"StatusCode": -1, "Error": {"Message": "database is locked"}}`)
					return
				}
				fmt.Fprintf(w, `{"State": {%s}}`, states[looks.Add(1)-1])
			})
			if ended := d.awaitExit(t.Context(), "id"); !ended || int(looks.Load()) != len(states) || (waits.Load() > 0) != mayWait {
				t.Errorf("ended is %t after %d looks and %d waits", ended, looks.Load(), waits.Load())
			}
		})
	}
}

func TestAContainerThatPodmanHasMadeAlreadyIsFound(t *testing.T) {
	d := podmanStandIn(t, "5.4.2", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, `{"Id": "made", "message": "container create: creating container storage: the container name \"a\" is already in use by made. `+
			`You have to remove that container to be able to reuse that name: that name is already in use"}`)
	})
	if id, err := d.ensureContainer(t.Context(), client.ContainerCreateOptions{Name: "a", Image: "image"}); id != "made" || err != nil {
		t.Errorf("got %q, %v", id, err)
	}
}

func TestAVolumeMustHaveEveryLabel(t *testing.T) {
	d := podmanStandIn(t, "4.3.1", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"Volumes": [{"Name": "reused", "Labels": {"runner": "a"}}, {"Name": "own", "Labels": {"runner": "a", "job": "1"}}]}`)
	})
	if found, err := d.volumes(t.Context(), "runner=a", "job=1"); err != nil || len(found) != 1 || found[0].Name != "own" {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestAPullThatPodmanSaysWasThrottledIsTriedAgain(t *testing.T) {
	var pulls atomic.Int32
	d := podmanStandIn(t, "5.4.2", func(w http.ResponseWriter, _ *http.Request) {
		if pulls.Add(1) == 1 {
			w.Header().Del("Content-Type")
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprintln(w, `{"message":"too many requests to registry"}`)
		}
	})
	if err := (puller{daemon: d, keychain: registry.NewKeychain(job.Logins{}), logLine: func(string) {}}).pull(t.Context(), "alpine:3", nil); err != nil || pulls.Load() != 2 {
		t.Errorf("got %v after %d pulls", err, pulls.Load())
	}
}
