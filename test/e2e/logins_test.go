//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const registryPassword = "the-registry-password"

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

// startServer runs a program until the test ends, and waits until it listens at the address.
func startServer(t *testing.T, address string, server *exec.Cmd) {
	t.Helper()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	rig.Eventually(t, server.Path+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// Ports below the ephemeral range are nobody else's inside the test bed. Vault also takes the one after its own.
var lastPort atomic.Int32

func newAddress() string { return fmt.Sprintf("127.0.0.1:%d", 20000+lastPort.Add(2)) }

func dockerConfig(host, password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("ci:"+password)))
}

// privateImage starts a real registry that wants a login, and returns its address and an image in it.
func privateImage(t *testing.T) (host, image string) {
	t.Helper()
	dir, host := t.TempDir(), newAddress()
	hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, dir+"/htpasswd", "ci:"+string(hash))
	writeFile(t, dir+"/registry.yml", fmt.Sprintf(
		"{version: 0.1, http: {addr: %q}, storage: {filesystem: {rootdirectory: %[2]s}}, auth: {htpasswd: {realm: test, path: %[2]s/htpasswd}}}", host, dir))
	startServer(t, host, exec.Command("docker-registry", "serve", dir+"/registry.yml"))
	writeFile(t, dir+"/config.json", dockerConfig(host, registryPassword))
	image = host + "/group/private:1"
	command(t, "docker", "tag", busybox, image)
	command(t, "docker", "--config", dir, "push", "-q", image)
	command(t, "docker", "rmi", image)
	return host, image
}

func TestLoginsForARealRegistry(t *testing.T) {
	t.Parallel()
	for executor, open := range map[string]func(*testing.T) *rig.Rig{
		"docker":     func(t *testing.T) *rig.Rig { return newEngine(t).Rig },
		"kubernetes": func(t *testing.T) *rig.Rig { return newCluster(t).Rig },
	} {
		t.Run(executor, func(t *testing.T) {
			t.Parallel()
			r := open(t)
			host, image := privateImage(t)
			writeFile(t, r.Dir+"/bin/docker-credential-test",
				fmt.Sprintf("#!/bin/sh\n[ \"$1 $(cat)\" = 'get %s' ] && echo '{\"Username\": \"ci\", \"Secret\": \"%s\"}'", host, registryPassword))
			r.Env = append(r.Env, "PATH="+r.Dir+"/bin:"+os.Getenv("PATH"))
			manager := r.Start(rig.Config{Table: "allowed_pull_policies = ['always']"})
			run := func(config, sentPassword string) rig.Job {
				return r.Enqueue(gitlabsim.Spec{
					Image: image, Script: []string{"true"}, Variables: []gitlab.Variable{{Key: "DOCKER_AUTH_CONFIG", Value: config}},
					Edit: func(payload *gitlab.Payload) {
						payload.Image.PullPolicy = []string{"always"}
						payload.Credentials = []gitlab.Credential{{Type: "registry", URL: host, Username: "ci", Password: sentPassword}}
					},
				})
			}
			pulled := rig.Want{Lacks: []string{registryPassword}}
			denied := systemFailure("that the job has credentials")
			for job, want := range map[rig.Job]rig.Want{
				run("", registryPassword):                                        pulled,
				run(dockerConfig("http://"+host, registryPassword), "wrong"):     pulled,
				run(fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, host), "wrong"): pulled,
				run(`{"credsStore": "test"}`, "wrong"):                           pulled,
				run("{not JSON", registryPassword):                               {Once: []string{"Ignoring $DOCKER_AUTH_CONFIG"}},
				run(dockerConfig(host, "wrong"), registryPassword):               denied,
			} {
				job.Expect(want)
			}
			run("", "wrong").Expect(denied) // though the image is there by now
			writeFile(t, r.Dir+"/.docker/config.json", dockerConfig(host, registryPassword))
			run("", "wrong").Expect(pulled)
			if strings.Contains(manager.Log(), registryPassword) {
				t.Error("the manager logged the password")
			}
		})
	}
}

func TestPullPoliciesOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{Table: "allowed_pull_policies = ['always', 'if-not-present', 'never']"})
	var (
		pulls  atomic.Int32
		closed atomic.Bool
	)
	// The padding makes a layer that the daemon lacks.
	image := serveImage(t, "bin/sh", append(staticShell(t), uniqueName("padding")...), func(w http.ResponseWriter, r *http.Request) bool {
		switch manifest := strings.Contains(r.URL.Path, "/manifests/"); {
		case manifest && closed.Load():
			http.NotFound(w, r)
		case manifest && pulls.Add(1) <= 2:
			http.Error(w, "slow down", http.StatusTooManyRequests)
		case strings.Contains(r.URL.Path, "/blobs/"):
			time.Sleep(3500 * time.Millisecond)
			return false
		default:
			return false
		}
		return true
	})
	run := func(platform string, policies ...string) rig.Job {
		return e.Enqueue(gitlabsim.Spec{Image: image, Script: []string{"true"}, Edit: withImage(func(image *gitlab.Image) {
			image.PullPolicy, image.ExecutorOpts.Docker.Platform = policies, platform
		})})
	}
	run("", "never").Expect(systemFailure("is not on the daemon"))
	pulled := run("", "if-not-present").Expect(rig.Want{Once: []string{"Pulling " + image, "@sha256:"}})
	if !e.isPodman() { // which says nothing of a layer until its download has begun
		expectText(t, pulled.Text(), "of 1 layers unpacked")
	}
	closed.Store(true)
	run("linux/"+runtime.GOARCH, "if-not-present").Expect(rig.Want{Lacks: []string{"Pulling"}})
	run("linux/s390x", "never").Expect(systemFailure("for s390x, only for " + runtime.GOARCH))
	run("", "always").Expect(systemFailure("cannot be pulled"))
	run("", "always", "if-not-present").Expect(rig.Want{Once: []string{"Trying the pull policy if-not-present"}})
	e.expectNoJobs()
}
