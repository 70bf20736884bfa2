//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// held starts a job with a service, and returns once its script waits for release.
func (e *engine) held() rig.Job {
	e.T.Helper()
	return e.Enqueue(gitlabsim.Spec{
		Services: []gitlab.Image{shellService(busybox, "db", "sleep 600")}, Artifacts: []gitlab.Artifact{{Paths: []string{"README.md"}}},
		Script: []string{"echo waiting", "until [ -e /tmp/go ]; do sleep 0.1; done", "echo 'ran' once"},
	}).AwaitLine("waiting")
}

func (e *engine) release(job rig.Job) {
	e.T.Helper()
	e.docker("exec", e.container(job, "build"), "touch", "/tmp/go")
	if got := job.Expect(rig.Want{Once: []string{"ran once"}}); len(got.Artifacts) != 1 {
		e.T.Error("the job's artifact did not arrive")
	}
}

func TestDockerJobsOutliveTheirManager(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	first := e.Start(rig.Config{})
	unattended, adopted, lost := e.held(), e.held(), e.held()
	first.Kill()
	e.release(unattended)
	e.docker("kill", e.container(lost, "helper"))

	second := e.Start(rig.Config{Concurrent: 1})
	lost.Expect(systemFailure("helper container ended with exit code 137"))
	queued := e.Script("true")
	rig.Eventually(t, "all three adoptions", func() bool { return strings.Count(second.Log(), "Job adopted") == 3 })
	if e.GitLab.EndLongPolls(); queued.Snapshot().State != gitlabsim.Pending {
		t.Error("an adopted job does not count against concurrent")
	}

	// A living manager keeps its jobs, and passes them on as it leaves.
	third := e.Start(rig.Config{})
	queued.Expect(rig.Want{})
	if strings.Contains(third.Log(), "Job adopted") {
		t.Error("a job was taken from a living manager")
	}
	second.Stop(syscall.SIGTERM)
	third.WaitLog("Job adopted")
	e.release(adopted)
	e.expectNoJobs()
}

func TestTheNextManagerStartsAJobWhoseImageWasStillOnItsWay(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	pulling, proceed := make(chan struct{}, 10), make(chan struct{})
	slow := serveImage(t, "bin/sh", staticShell(t), func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/manifests/1") {
			pulling <- struct{}{}
			select {
			case <-proceed:
			case <-r.Context().Done():
			}
		}
		return false
	})
	first := e.Start(rig.Config{})
	job := e.Enqueue(gitlabsim.Spec{Image: slow, Script: []string{"echo 'ran' once"}})
	<-pulling
	first.Kill()
	close(proceed)
	e.Start(rig.Config{})
	job.Expect(rig.Want{Once: []string{"Running with berth", "Pulling " + slow, "ran once"}})
	e.expectNoJobs()
}

func TestDockerFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{})
	for cause, harm := range map[string][]string{
		"build container was killed":                  {"build", "kill"},
		"helper container was removed":                {"helper", "rm", "-fv"},
		"stopped by something other than its manager": {"helper", "stop", "-t", "30"},
	} {
		job := e.held()
		e.docker(append(harm[1:], e.container(job, harm[0]))...)
		job.Expect(systemFailure(cause))
	}
	e.Enqueue(gitlabsim.Spec{Image: buildImage(t, "--bin", "true"), Script: []string{"true"}}).Expect(refused("has no `sh`"))
	e.expectNoJobs()
}

// tlsFront puts the daemon behind mutual TLS. Cut drops its connections, and refuses more until it is called again.
func tlsFront(t *testing.T) (table string, cut func(bool)) {
	dir := t.TempDir()
	for from, to := range map[string]string{"ca.crt": "ca.pem", "runner.crt": "cert.pem", "runner.key": "key.pem"} {
		command(t, "cp", filepath.Join(testbedDir, from), filepath.Join(dir, to))
	}
	identity, err := tls.LoadX509KeyPair(testbedDir+"/admin.crt", testbedDir+"/admin.key")
	if err != nil {
		t.Fatal(err)
	}
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM([]byte(command(t, "cat", dir+"/ca.pem")))
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{identity}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	var (
		mu   sync.Mutex
		open []net.Conn
		down bool
	)
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			back, err := net.Dial("unix", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://"))
			if err != nil {
				return
			}
			mu.Lock()
			if open = append(open, front); down {
				_ = front.Close()
			}
			mu.Unlock()
			for _, pair := range [][2]net.Conn{{front, back}, {back, front}} {
				go func() {
					_, _ = io.Copy(pair[0], pair[1])
					_ = pair[0].Close()
				}()
			}
		}
	}()
	return fmt.Sprintf("host = 'tcp://%s'\ntls_cert_path = %q", listener.Addr(), dir), func(away bool) {
		mu.Lock()
		defer mu.Unlock()
		for _, conn := range open {
			_ = conn.Close()
		}
		open, down = nil, away
	}
}

func TestADaemonBehindTLSMayGoAway(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	table, cut := tlsFront(t)
	manager := e.Start(rig.Config{Table: table})
	job := e.held()
	cut(true)
	e.release(job)
	e.GitLab.EndLongPolls()
	manager.WaitLog("Not asking for jobs")
	waiting := e.Script("true")
	cut(false)
	waiting.Expect(rig.Want{})
	e.expectNoJobs()
}
