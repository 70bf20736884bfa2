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
	"strconv"
	"strings"
	"testing"
)

// serveImage serves one image, whose only file is that program, to the node's real containerd, and returns its name.
// A real registry cannot be told to throttle on cue; refuse may answer in its place, and returns true if it did.
func serveImage(t *testing.T, path string, program []byte, refuse func(http.ResponseWriter, *http.Request) bool) string {
	t.Helper()
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	if err := archive.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(program))}); err != nil {
		t.Fatal(err)
	}
	if _, err := archive.Write(program); err != nil {
		t.Fatal(err)
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	digest := func(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }
	repository := uniqueName("image")
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "author": %q, "config": {"Env": ["PATH=/bin"]}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`,
		runtime.GOARCH, repository, digest(layer.Bytes()))
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q,
		"config": {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": %q, "size": %d},
		"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar", "digest": %q, "size": %d}]}`,
		manifestType, digest(config), len(config), digest(layer.Bytes()), layer.Len())
	content := map[string][]byte{
		"manifests/1": manifest, "manifests/" + digest(manifest): manifest,
		"blobs/" + digest(config): config, "blobs/" + digest(layer.Bytes()): layer.Bytes(),
	}

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		blob, ok := content[strings.TrimPrefix(r.URL.Path, "/v2/"+repository+"/")]
		switch {
		case refuse != nil && refuse(w, r):
		case !ok:
			http.NotFound(w, r)
		default:
			w.Header().Set("Content-Type", manifestType)
			w.Header().Set("Content-Length", strconv.Itoa(len(blob)))
			w.Header().Set("Docker-Content-Digest", digest(blob))
			_, _ = w.Write(blob)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String() + "/" + repository + ":1" // containerd speaks plain HTTP to loopback
}

func staticShell(t *testing.T) []byte {
	t.Helper()
	program, err := os.ReadFile("/bin/busybox")
	if err != nil {
		t.Fatal(err)
	}
	return program
}
