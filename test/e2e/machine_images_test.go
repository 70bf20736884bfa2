//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// withoutAgentImage returns a pool whose machines have only the jobs' image, and reach no registry by HTTPS.
func withoutAgentImage(t *testing.T, executor string) *group {
	t.Helper()
	g := newGroup(t, executor)
	command(t, "docker", "save", "-o", g.dir+"/images.tar", busybox)
	writeFile(t, g.dir+"/boot", "export HTTPS_PROXY=http://127.0.0.1:1")
	g.Table = fmt.Sprintf("image = %q\npull_policy = 'if-not-present'", busybox)
	return g
}

// push puts a local image in a registry of privateImage, and returns its digest.
func push(t *testing.T, image, host, repository string) string {
	t.Helper()
	dir, name := t.TempDir(), host+"/"+repository
	writeFile(t, dir+"/config.json", dockerConfig(host, registryPassword))
	command(t, "docker", "tag", image, name)
	_, said, _ := strings.Cut(command(t, "docker", "--config", dir, "push", name), "digest: ")
	command(t, "docker", "rmi", name)
	return strings.Fields(said)[0]
}

// standInForDockerHub makes a real registry the managers' Docker Hub, by way of a proxy. It counts the blobs that are downloaded.
func (g *group) standInForDockerHub(t *testing.T, host string) (hub *httptest.Server, blobs *atomic.Int32) {
	t.Helper()
	const name = "registry-1.docker.io"
	certificate, key := g.dir+"/hub.crt", g.dir+"/hub.key"
	command(t, "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=hub", "-addext", "subjectAltName=DNS:"+name, "-out", certificate, "-keyout", key)
	pair, err := tls.LoadX509KeyPair(certificate, key)
	if err != nil {
		t.Fatal(err)
	}
	blobs = &atomic.Int32{}
	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: host})
	hub = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/blobs/") {
			blobs.Add(1)
		}
		relay.ServeHTTP(w, r)
	}))
	hub.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	hub.StartTLS()
	t.Cleanup(hub.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { tunnel(w, hub.Listener.Addr().String()) }))
	t.Cleanup(proxy.Close)
	g.Env = append(g.Env, "HTTPS_PROXY="+proxy.URL, "NO_PROXY=10.99.0.0/24", "SSL_CERT_FILE="+certificate, "DOCKER_AUTH_CONFIG="+dockerConfig("docker.io", registryPassword))
	return hub, blobs
}

// tunnel answers a CONNECT.
func tunnel(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(server, client) }()
	_, _ = io.Copy(client, server)
}

func TestMachinesPullNothingFromDockerHub(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	for _, executor := range []string{"docker-autoscaler", "docker+machine"} {
		t.Run(executor, func(t *testing.T) {
			t.Parallel()
			g := withoutAgentImage(t, executor)
			host, _ := privateImage(t)
			// Its name has the form of the default image's.
			g.Table += fmt.Sprintf("\nhelper_image = 'example/git:1@%s'", push(t, toolsImage, host, "example/git:1"))
			hub, blobs := g.standInForDockerHub(t, host)
			config := g.config("max_instances = 1\nmax_use_count = 1", "")
			if executor == "docker+machine" {
				config = rig.Config{Runner: "limit = 1", Tail: "[runners.machine]\nMachineDriver = 'testbed'\nMachineName = 'ci-%s'\nMaxBuilds = 1"}
			}
			manager := g.Start(config)
			g.Script("cat README.md").Expect(rig.Want{Lines: []string{"hello"}})
			forTheFirst := blobs.Load()
			_, release := g.held()
			log := manager.Log()
			if forTheFirst == 0 || blobs.Load() != forTheFirst || strings.Count(log, "Sending example/git") != 2 || strings.Contains(log, "Pulling") {
				t.Errorf("one machine cost %d downloads, and two cost %d:\n%s", forTheFirst, blobs.Load(), log)
			}

			// The next manager needs no registry for a machine that has the image.
			manager.Kill()
			hub.Close()
			g.Start(config).WaitLog("Job adopted")
			release()
		})
	}
}

// withPrivateAgentImage returns a manager whose agent's image is at host, for which only its pull secret has a login.
func (g *group) withPrivateAgentImage(t *testing.T, host string) *rig.Manager {
	t.Helper()
	writeFile(t, g.Dir+"/secrets/ours/.dockerconfigjson", dockerConfig(host, registryPassword))
	g.Env = append(g.Env, "BERTH_AGENT_IMAGE="+host+"/berth:1", "BERTH_AGENT_PULL_SECRETS=ours", "BERTH_AGENT_PULL_SECRETS_DIR="+g.Dir+"/secrets")
	return g.Start(g.config("max_instances = 1\nmax_use_count = 1", ""))
}

func TestPullSecretsReachMachinesButNotJobs(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	g := withoutAgentImage(t, "docker-autoscaler")
	onLoopback, _ := privateImage(t)
	push(t, agentImage, onLoopback, "berth:1")
	listener, err := net.Listen("tcp", nodeIP+":0")
	if err != nil {
		t.Fatal(err)
	}
	relay := &httptest.Server{Listener: listener, Config: &http.Server{Handler: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: onLoopback})}}
	relay.Start()
	t.Cleanup(relay.Close)
	host := listener.Addr().String()
	writeFile(t, g.dir+"/boot", fmt.Sprintf(`dockerd() { command dockerd --insecure-registry %s "$@"; }`, host))

	manager := g.withPrivateAgentImage(t, host)
	g.Enqueue(gitlabsim.Spec{Image: host + "/group/private:1", Script: []string{"true"}}).Expect(systemFailure("no basic auth credentials"))
	log := manager.Log()
	if expectText(t, log, "with a login from the pull secret ours", "Machine is ready"); strings.Contains(log, "Sending") || strings.Contains(log, registryPassword) {
		t.Errorf("the manager sent the image, or logged the password:\n%s", log)
	}
}

func TestAnImageThatOnlyTheManagerReachesIsSent(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	g := withoutAgentImage(t, "docker-autoscaler")
	host, _ := privateImage(t) // a machine has a loopback of its own
	push(t, agentImage, host, "berth:1")
	manager := g.withPrivateAgentImage(t, host)
	for range 2 {
		g.Script("cat README.md").Expect(rig.Want{Lines: []string{"hello"}})
	}
	if log := manager.Log(); strings.Count(log, "Pulling "+host) != 1 || strings.Count(log, "Sending "+host) != 2 {
		t.Errorf("want one pull that fails, and the image sent to both machines:\n%s", log)
	}
}
