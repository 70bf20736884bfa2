//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const manifestType, indexType = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"

// repository is what a registry has of one image, by its path below the repository's.
type repository map[string][]byte

func digestOf(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }

// addImage returns the manifest of an image of that program, and of links to it in /bin. Its $ARCHITECTURE is the one that it claims.
func (content repository) addImage(t *testing.T, architecture, path string, program []byte, links ...string) []byte {
	t.Helper()
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	if err := archive.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(program))}); err != nil {
		t.Fatal(err)
	}
	if _, err := archive.Write(program); err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.DeleteFunc(links, func(name string) bool { return "bin/"+name == path }) {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + name, Linkname: "/" + path}); err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "author": %q, "config": {"Env": ["PATH=/bin", "ARCHITECTURE=%[1]s"]},
		"rootfs": {"type": "layers", "diff_ids": [%[3]q]}}`, architecture, uniqueName("author"), digestOf(layer.Bytes()))
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q,
		"config": {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": %q, "size": %d},
		"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar", "digest": %q, "size": %d}]}`,
		manifestType, digestOf(config), len(config), digestOf(layer.Bytes()), layer.Len())
	content["manifests/"+digestOf(manifest)], content["blobs/"+digestOf(config)], content["blobs/"+digestOf(layer.Bytes())] = manifest, config, layer.Bytes()
	return manifest
}

// serveImage serves one image, whose only file is that program, to the node's real containerd, and returns its name.
// A real registry cannot be told to throttle on cue; refuse may answer in its place, and returns true if it did.
func serveImage(t *testing.T, path string, program []byte, refuse func(http.ResponseWriter, *http.Request) bool) string {
	t.Helper()
	content := repository{}
	content["manifests/1"] = content.addImage(t, runtime.GOARCH, path, program)
	return content.serve(t, refuse)
}

// servePlatforms serves one name for several architectures. Each has the host's shell, so it runs with no emulator.
func servePlatforms(t *testing.T, architectures ...string) string {
	t.Helper()
	content := repository{}
	var entries []string
	for _, architecture := range architectures {
		manifest := content.addImage(t, architecture, "bin/sh", staticShell(t))
		entries = append(entries, fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d, "platform": {"os": "linux", "architecture": %q}}`,
			manifestType, digestOf(manifest), len(manifest), architecture))
	}
	index := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "manifests": [%s]}`, indexType, strings.Join(entries, ", "))
	content["manifests/1"], content["manifests/"+digestOf(index)] = index, index
	return content.serve(t, nil)
}

func (content repository) serve(t *testing.T, refuse func(http.ResponseWriter, *http.Request) bool) string {
	name := uniqueName("image")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		blob, ok := content[strings.TrimPrefix(r.URL.Path, "/v2/"+name+"/")]
		switch {
		case refuse != nil && refuse(w, r):
		case r.URL.Path == "/v2/": // Podman asks whether this is a registry
		case !ok:
			http.NotFound(w, r)
		default:
			w.Header().Set("Content-Type", manifestType)
			if bytes.Contains(blob, []byte(indexType)) {
				w.Header().Set("Content-Type", indexType)
			}
			w.Header().Set("Content-Length", strconv.Itoa(len(blob)))
			w.Header().Set("Docker-Content-Digest", digestOf(blob))
			_, _ = w.Write(blob)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String() + "/" + name + ":1" // containerd speaks plain HTTP to loopback
}

// needsLogin refuses any request but that of the user ci, whose password is registry-password.
func needsLogin(w http.ResponseWriter, r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	if user == "ci" && password == "registry-password" {
		return false
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
	w.WriteHeader(http.StatusUnauthorized)
	return true
}

func staticShell(t *testing.T) []byte {
	t.Helper()
	program, err := os.ReadFile("/bin/busybox")
	if err != nil {
		t.Fatal(err)
	}
	return program
}
