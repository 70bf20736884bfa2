package docker

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/system"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-ci/berth/internal/registry"
)

func TestTheAgentIsAddedToAnImageOnceForEachProgram(t *testing.T) {
	forEachEngine(t, func(t *testing.T, version system.VersionResponse) {
		onDaemon(t, version, func(t *testing.T, d *fakeDaemon) {
			m := d.open()
			program := filepath.Join(t.TempDir(), "berth-agent")
			for i, text := range []string{"one release", "one release", "the next"} {
				must(t, os.WriteFile(program, []byte(text), 0o600))
				id, err := m.daemon.addAgent(t.Context(), "sha256:git", program, "owner")
				must(t, err)
				equal(t, "the image", id, "sha256:committed")
				equal(t, "commits", d.count("commit"), []int{1, 1, 2}[i])
			}
			d.edit(func() { equal(t, "containers", len(d.containers), 1) })
		})
	})
}

func TestTheAgentsImageIsNotPulledIfThePullPolicyIsNever(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		delete(d.images, agentImage)
		got := d.openError(settingsOf(runnerWith(t, `pull_policy = "never"`)))
		contains(t, "the error", got, "the pull policy allows no pull", "helper_image can name any other")
		equal(t, "pulls", d.count("pull"), 0)
	})
}

// serveImage returns the name of an image that has no layers, in a registry on loopback.
func serveImage(t *testing.T) string {
	const config = `{"os": "linux", "architecture": "amd64"}`
	manifest, err := json.Marshal(ocispec.Manifest{
		Config: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageConfig, Digest: digest.FromString(config), Size: int64(len(config))},
	})
	must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, mediaType := string(manifest), ocispec.MediaTypeImageManifest
		if path.Base(path.Dir(r.URL.Path)) == "blobs" {
			text, mediaType = config, ocispec.MediaTypeImageConfig
		}
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
		w.Header().Set("Docker-Content-Digest", digest.FromString(text).String())
		fmt.Fprint(w, text)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String() + "/berth:1"
}

func TestTheManagerSendsTheAgentsImageOnceADaemonHasFailedToPullIt(t *testing.T) {
	settings := settingsOf(runnerWith(t))
	settings.AgentImage = serveImage(t)
	var cache registry.Cache
	open := func(d *fakeDaemon) error {
		e, err := OpenOn(t.Context(), settings, Machine{Dial: (&link{daemon: d}).dial, Images: &cache})
		if err == nil {
			e.Close()
		}
		return err
	}
	pullsAndLoads := func(d *fakeDaemon) []int { return []int{d.count("pull"), d.count("load")} }

	first := newFakeDaemon(t, dockerVersion())
	must(t, open(first))
	must(t, open(first))
	equal(t, "the first daemon's pulls and loads", pullsAndLoads(first), []int{1, 1})

	second := newFakeDaemon(t, dockerVersion())
	must(t, open(second))
	equal(t, "the second daemon's pulls and loads", pullsAndLoads(second), []int{0, 1})

	full := newFakeDaemon(t, dockerVersion())
	full.intercept("load", always, func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
		full.untar(r.Body)
		reply(w, jsonstream.Message{Error: &jsonstream.Error{Message: "no space left on device"}})
	})
	if got := fmt.Sprint(open(full)); !strings.Contains(got, "no space left on device; and ") || !strings.Contains(got, "manifest unknown") {
		t.Errorf("the error lacks one of the two causes: %s", got)
	}
}
