//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestRunningJobsDoNotNoticeThatTheAPIServerIsAway(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.proxyAPI()
	manager := c.Start(rig.Config{})
	running, open := c.gated()
	lost, _ := c.gated()

	proxy.setCut(true)
	rig.Eventually(t, "intake to stop", func() bool {
		c.GitLab.EndLongPolls()
		return strings.Contains(manager.Log(), "Not asking for jobs")
	})
	queued := c.Script("true")
	c.deleteByForce(c.podOf(lost).Name)
	open()
	expectWhole(t, running)
	if state := queued.Snapshot().State; state != gitlabsim.Pending {
		t.Errorf("a job was taken, and is %s, while the view was stale", state)
	}

	proxy.setCut(false)
	queued.Expect(rig.Want{})
	lost.Expect(systemFailure("was deleted"))
	c.expectNo("pods,secrets")
}

func TestALostReplyMakesNoSecondPod(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.proxyAPI()
	c.Start(rig.Config{})
	var lost sync.Map
	proxy.setIntercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if _, before := lost.LoadOrStore(r.Method+r.URL.Path, true); r.Method != http.MethodGet && !before {
			loseReply(r, forward)
		}
		forward.ServeHTTP(w, r)
	})
	c.Script("echo 'ran' once").Expect(rig.Want{Once: []string{"ran once"}})
	c.expectNo("pods,secrets")

	var answers []int
	for _, request := range c.requests(always) {
		if request.call() == "create pods" && !request.isDryRun() {
			answers = append(answers, request.ResponseStatus.Code)
		}
	}
	if fmt.Sprint(answers) != "[201 409]" {
		t.Errorf("creates were answered %v, want one pod and one refusal", answers)
	}
}

func TestRetryAfterIsHonouredAndCounted(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.proxyAPI()
	manager := c.Start(rig.Config{}, "--listen-address", "127.0.0.1:0")
	creates := make(chan time.Time, 100)
	proxy.setIntercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pods") {
			if creates <- time.Now(); len(creates) == 1 {
				w.Header().Set("Retry-After", "3")
				http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
				return
			}
		}
		forward.ServeHTTP(w, r)
	})
	c.Script("true").Expect(rig.Want{})
	if first, second := <-creates, <-creates; second.Sub(first) < 3*time.Second {
		t.Errorf("the create was repeated after %s", second.Sub(first))
	}

	expectText(t, manager.Metrics(), `berth_kubernetes_requests_total{code="429",resource="pods",verb="create"} 1`,
		`berth_kubernetes_requests_total{code="201",resource="pods",verb="create"} 2`) // with the dry run at the start
}

func TestAClusterThatCannotBeUsedStopsTheStart(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	refuses := func(config rig.Config, parts ...string) {
		t.Helper()
		manager := c.Launch(c.TOML(config))
		if status := manager.Wait(); status == 0 {
			t.Errorf("exit status 0, want an error with %q", parts)
		}
		for _, part := range parts {
			if !strings.Contains(manager.Log(), part) {
				t.Errorf("the error lacks %q:\n%s", part, manager.Log())
			}
		}
	}
	refuses(rig.Config{Table: `context = "absent"`}, "absent")
	refuses(rig.Config{Table: fmt.Sprintf("host = %q\nca_file = \"%s/ca.crt\"\nbearer_token = \"wrong\"", apiServer, testbedDir)}, apiServer, "Unauthorized")
	refuses(rig.Config{Table: `priority_class_name = "absent"`}, "dry run", "no PriorityClass with name absent")
	c.Table = `namespace = "kube-public"`
	refuses(rig.Config{}, "missing RBAC", "create pods", "kube-public")
	c.useServer("https://127.0.0.1:1")
	refuses(rig.Config{}, "https://127.0.0.1:1", "connection refused")
	if err := os.Remove(filepath.Join(c.Dir, "kubeconfig")); err != nil {
		t.Fatal(err)
	}
	refuses(rig.Config{}, "no cluster is configured")
	if c.GitLab.Requests() != 0 {
		t.Error("a job was asked for")
	}
}
