//go:build release

package release

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/version"
	"github.com/berth-ci/berth/test/rig"
)

// The job of .gitlab-ci.yml runs in a copy of the source, with another path, umask, time zone and times of files.
func TestThePipelineOfATagPublishesTheSameFiles(t *testing.T) {
	want, err := os.ReadFile(releaseFile(t, "SHA256SUMS"))
	must(t, err)
	source, registry, gitLab := t.TempDir(), startRegistry(t), startReleasesAPI(t)
	command(t, "sh", "-ec", `cd ../..; umask 077; git ls-files -z --cached --others --exclude-standard | xargs -0 cp -P --parents -t "$0"`, source)

	text, err := os.ReadFile(source + "/.gitlab-ci.yml")
	must(t, err)
	var pipeline struct{ Release struct{ Script []string } }
	must(t, yaml.Unmarshal(text, &pipeline))
	image := registry + "/group/berth"
	shell := func(script string, variables ...string) *exec.Cmd {
		cmd := exec.Command("bash", "-eo", "pipefail", "-c", "umask 077\n"+script)
		cmd.Dir = source
		cmd.Env = append(os.Environ(), "TZ=Asia/Tokyo", "PLAIN_HTTP=true", "PLATFORMS="+strings.Join(platformsOfRelease(t), " "),
			"REVISION="+command(t, "git", "rev-parse", "HEAD"), "SOURCE_DATE_EPOCH="+command(t, "git", "log", "-1", "--format=%ct"),
			"CI_REGISTRY="+registry, "CI_REGISTRY_IMAGE="+image, "CI_REGISTRY_USER=ci", "CI_REGISTRY_PASSWORD=secret",
			"CI_API_V4_URL="+gitLab.URL, "CI_PROJECT_ID=7", "CI_JOB_TOKEN=job-token")
		cmd.Env = append(cmd.Env, variables...)
		return cmd
	}
	job := strings.Join(pipeline.Release.Script, "\n")

	if printed, err := shell(job, "CI_COMMIT_TAG=v99.0.0").CombinedOutput(); err == nil || !strings.Contains(string(printed), "The tag is v99.0.0") {
		t.Errorf("with another tag: %v\n%s", err, printed)
	}
	output(t, shell(job, "CI_COMMIT_TAG=v"+version.Release))

	for line := range strings.Lines(string(want)) {
		checksum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		namesTheRegistry := strings.HasSuffix(name, "-operator.yaml") || strings.HasSuffix(name, "-image.tar")
		if got := gitLab.linkedChecksum(name); got == "" || got != checksum && !namesTheRegistry {
			t.Errorf("the release links to %s with the checksum %q, want %s", name, got, checksum)
		}
	}
	index := command(t, "skopeo", "inspect", "--raw", "oci-archive:"+releaseFile(t, "*-image.tar"))
	expectPushed := func(repository string) {
		t.Helper()
		if got := command(t, "skopeo", "inspect", "--raw", "--tls-verify=false", "--creds=ci:secret", "docker://"+repository+":"+version.Release); got != index {
			t.Errorf("%s has\n%s\nwant\n%s", repository, got, index)
		}
	}
	expectPushed(image)

	output(t, shell("make image IMAGE="+registry+"/own", "DOCKER_CONFIG="+source+"/bin/docker"))
	expectPushed(registry + "/own")
	// As docs/install.md has it.
	command(t, "skopeo", "copy", "--all", "--dest-tls-verify=false", "--dest-creds=ci:secret",
		"oci-archive:"+releaseFile(t, "*-image.tar"), "docker://"+registry+"/copied:"+version.Release)
	expectPushed(registry + "/copied")

	for line := range strings.Lines(output(t, shell("make dist >/dev/null 2>&1; cat dist/SHA256SUMS"))) {
		expectText(t, string(want), line)
	}
}

// startRegistry returns the address of a real registry, whose one login is ci:secret.
func startRegistry(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address, folder := listener.Addr().String(), t.TempDir()
	must(t, listener.Close())
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	must(t, os.WriteFile(folder+"/htpasswd", append([]byte("ci:"), hash...), 0o600))
	must(t, os.WriteFile(folder+"/registry.yml", fmt.Appendf(nil,
		"{version: 0.1, http: {addr: %q}, storage: {filesystem: {rootdirectory: %[2]s}}, auth: {htpasswd: {realm: test, path: %[2]s/htpasswd}}}",
		address, folder), 0o600))
	server := exec.Command("docker-registry", "serve", filepath.Join(folder, "registry.yml"))
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	rig.Eventually(t, "the registry to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// releasesAPI stands in for GitLab's generic packages and releases.
type releasesAPI struct {
	*httptest.Server
	mu sync.Mutex
	// checksums are of the uploads, by URL.
	checksums map[string]string
	release   struct {
		Assets struct{ Links []struct{ Name, URL string } }
	}
}

func startReleasesAPI(t *testing.T) *releasesAPI {
	api := &releasesAPI{checksums: map[string]string{}}
	routes := http.NewServeMux()
	routes.HandleFunc("PUT /projects/7/packages/generic/berth/{version}/{file}", func(_ http.ResponseWriter, r *http.Request) {
		hash := sha256.New()
		_, _ = io.Copy(hash, r.Body) // a short one has the wrong checksum
		api.checksums[api.URL+r.URL.Path] = fmt.Sprintf("%x", hash.Sum(nil))
	})
	routes.HandleFunc("POST /projects/7/releases", func(w http.ResponseWriter, r *http.Request) {
		if err := json.NewDecoder(r.Body).Decode(&api.release); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	api.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("JOB-TOKEN") != "job-token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		api.mu.Lock()
		defer api.mu.Unlock()
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(api.Close)
	return api
}

func (api *releasesAPI) linkedChecksum(name string) string {
	api.mu.Lock()
	defer api.mu.Unlock()
	for _, link := range api.release.Assets.Links {
		if link.Name == name {
			return api.checksums[link.URL]
		}
	}
	return ""
}
