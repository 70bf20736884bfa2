package registry

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// tokenRegistry asks for a token, as Docker Hub does. Its one repository has an index for two architectures.
type tokenRegistry struct {
	host string

	mu                    sync.Mutex
	content, mediaTypes   map[string]string
	down                  bool
	requests, layerPulled int
}

func newTokenRegistry(t *testing.T) (*tokenRegistry, *Keychain) {
	t.Helper()
	r := &tokenRegistry{content: map[string]string{}, mediaTypes: map[string]string{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	return r, keychain(t, fmt.Sprintf(`{"auths": {%q: {"username": "ci", "password": "pw"}}}`, r.host))
}

func (r *tokenRegistry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	name := path.Base(request.URL.Path)
	_, password, _ := request.BasicAuth()
	switch text := r.content[name]; {
	case r.down:
		w.WriteHeader(http.StatusTooManyRequests)
	case name == "token" && password == "pw":
		fmt.Fprint(w, `{"token": "granted"}`)
	case request.Header.Get("Authorization") != "Bearer granted":
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.host+`/token",service="test",scope="repository:git:pull"`)
		w.WriteHeader(http.StatusUnauthorized)
	case text == "":
		http.NotFound(w, request)
	default:
		if r.mediaTypes[name] == ocispec.MediaTypeImageLayer {
			r.layerPulled++
		} else {
			w.Header().Set("Docker-Content-Digest", digest.FromString(text).String())
		}
		w.Header().Set("Content-Type", r.mediaTypes[name])
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
		fmt.Fprint(w, text)
	}
}

func (r *tokenRegistry) put(mediaType string, text []byte) ocispec.Descriptor {
	name := digest.FromBytes(text)
	r.content[name.String()], r.mediaTypes[name.String()] = string(text), mediaType
	return ocispec.Descriptor{MediaType: mediaType, Digest: name, Size: int64(len(text))}
}

// publish moves the tag "1" to an image whose layer is "<release> for <architecture>", and returns its digest.
func (r *tokenRegistry) publish(release string, editLayer func(*ocispec.Descriptor)) digest.Digest {
	r.mu.Lock()
	defer r.mu.Unlock()
	var index ocispec.Index
	for _, architecture := range []string{"amd64", "arm64"} {
		layer := r.put(ocispec.MediaTypeImageLayer, []byte(release+" for "+architecture))
		if editLayer != nil {
			editLayer(&layer)
		}
		text, _ := json.Marshal(ocispec.Manifest{Config: r.put(ocispec.MediaTypeImageConfig, []byte("{}")), Layers: []ocispec.Descriptor{layer, layer}})
		manifest := r.put(ocispec.MediaTypeImageManifest, text)
		manifest.Platform = &ocispec.Platform{OS: "linux", Architecture: architecture}
		index.Manifests = append(index.Manifests, manifest)
	}
	text, _ := json.Marshal(index)
	r.content["1"], r.mediaTypes["1"] = string(text), ocispec.MediaTypeImageIndex
	return r.put(ocispec.MediaTypeImageIndex, text).Digest
}

// describe returns an archive's name and last layer, or the error.
func describe(archive *Archive, err error) string {
	files := map[string][]byte{}
	if err != nil {
		return err.Error()
	}
	for reader := tar.NewReader(archive.Reader()); err == nil; {
		var header *tar.Header
		if header, err = reader.Next(); err == nil {
			files[header.Name], err = io.ReadAll(reader)
		}
	}
	var entries []archiveEntry
	if !errors.Is(err, io.EOF) || json.Unmarshal(files["manifest.json"], &entries) != nil {
		return fmt.Sprint("a damaged archive: ", err)
	}
	return fmt.Sprintf("%s has %s", entries[0].RepoTags[0], files[entries[0].Layers[1]])
}

func expire(c *Cache) {
	for key, each := range c.entries {
		each.at = time.Now().Add(-entryLifetime)
		c.entries[key] = each
	}
}

func TestManyDaemonsCostOneDownloadForEachArchitecture(t *testing.T) {
	r, logins := newTokenRegistry(t)
	pin := r.publish("old", nil)
	r.publish("new", nil)
	var (
		cache   Cache
		daemons sync.WaitGroup
	)
	for i := range 20 {
		architecture := []string{"amd64", "arm64"}[i%2]
		daemons.Go(func() {
			got := describe(cache.Get(t.Context(), r.host+"/git:1@"+pin.String(), architecture, logins))
			if want := "berth-base:" + pin.Encoded() + " has old for " + architecture; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
	daemons.Wait()
	if r.layerPulled != 2 {
		t.Errorf("%d layers were downloaded", r.layerPulled)
	}
}

func TestAnArchiveFollowsItsTagAndOutlastsItsRegistry(t *testing.T) {
	r, logins := newTokenRegistry(t)
	var cache Cache
	expect := func(release string, downloads int) {
		t.Helper()
		expire(&cache)
		got := describe(cache.Get(t.Context(), r.host+"/git:1", "amd64", logins))
		if want := r.host + "/git:1 has " + release + " for amd64"; got != want || r.layerPulled != downloads {
			t.Errorf("got %s after %d downloads, want %s after %d", got, r.layerPulled, want, downloads)
		}
	}
	r.publish("old", nil)
	expect("old", 1)
	expect("old", 1)
	r.publish("new", nil)
	expect("new", 2)
	r.down = true
	expect("new", 2)
}

func TestARegistryThatFailsIsNotAskedForEachDaemon(t *testing.T) {
	r, logins := newTokenRegistry(t)
	r.publish("one", nil)
	r.down = true
	var cache Cache
	for range 5 {
		if got := describe(cache.Get(t.Context(), r.host+"/git:1", "amd64", logins)); !strings.Contains(got, "429") || r.requests != 1 || cache.Has(r.host+"/git:1", "amd64") {
			t.Fatalf("got %s after %d requests", got, r.requests)
		}
	}
	r.down = false
	expire(&cache)
	if _, err := cache.Get(t.Context(), r.host+"/git:1", "amd64", logins); err != nil || !cache.Has(r.host+"/git:1", "amd64") {
		t.Errorf("got %v", err)
	}
}

func TestABadImageIsRefusedWithItsCause(t *testing.T) {
	r, logins := newTokenRegistry(t)
	for want, c := range map[string]struct {
		architecture string
		editLayer    func(*ocispec.Descriptor)
	}{
		"no matching manifest": {"s390x", nil},
		"larger than 2 GiB":    {"amd64", func(layer *ocispec.Descriptor) { layer.Size = 3 << 30 }},
		"invalid checksum":     {"amd64", func(layer *ocispec.Descriptor) { layer.Digest = "none" }},
		"mismatched digest":    {"amd64", func(layer *ocispec.Descriptor) { r.content[layer.Digest.String()] = "bad for amd64" }},
	} {
		r.publish("one", c.editLayer)
		if got := describe(new(Cache).Get(t.Context(), r.host+"/git:1", c.architecture, logins)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
