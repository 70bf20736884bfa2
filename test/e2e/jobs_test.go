//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

// There are fewer warm pods than jobs at once, so some cases get one and some do not.
func TestJobCases(t *testing.T) {
	c := newCluster(t)
	config := jobs.Config()
	config.Table += "\nwarm_pods = 2"
	manager := c.Start(config)
	t.Run("kubernetes", func(t *testing.T) { jobs.Run(t, c.Rig) })
	c.expectNo("secrets")
	manager.Stop(syscall.SIGQUIT)
	c.expectNo("pods,leases")
	if strings.Contains(manager.Log(), "Missing RBAC") {
		t.Error("the project's Role lacks something")
	}
}

func TestANonRootImageOwnsWhatTheAgentMade(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{})
	first := c.Enqueue(gitlabsim.Spec{
		Script:    []string{"mkdir -m 755 out", "echo root >out/file", "chmod 644 out/file"},
		Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
	})
	c.Enqueue(gitlabsim.Spec{
		Image: "testbed.local/nonroot:1", Needs: []*gitlabsim.Job{first.Job},
		Variables: []gitlab.Variable{{Key: "SETTINGS", Value: "from a file", File: true}},
		Script:    []string{"id -u", "echo more >>out/file", "touch out/new src/new", "rm README.md", `cat "$SETTINGS"; echo`, `echo A=1 >>"$GITLAB_ENV"`},
	}).Expect(rig.Want{Lines: []string{"1000", "from a file"}})
	c.Enqueue(gitlabsim.Spec{
		Script: []string{"id -u", "git log --oneline -1"},
		Edit: func(payload *gitlab.Payload) {
			payload.Image.Name, payload.Image.ExecutorOpts.Kubernetes.User = toolsImage, "1234"
		},
	}).Expect(rig.Want{Lines: []string{"1234"}})
}

func TestHelperImageStillWorks(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Table: fmt.Sprintf("helper_image = %q", toolsImage)})
	c.Script("cat README.md").Expect(rig.Want{Lines: []string{"hello"}})
}

func TestOrphansAreReaped(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{})
	c.Script("orphan=$(sleep 1 >/dev/null & echo $!)", "for i in $(seq 60); do [ -e /proc/$orphan ] || exit 0; sleep 1; done", "exit 1").Expect(rig.Want{})
}

func TestServices(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Table: "service_memory_request = \"16Mi\"\nhelper_cpu_request = \"1m\"\nmemory_limit = \"256Mi\""})
	service := func(alias, script string, variables ...gitlab.Variable) []gitlab.Image {
		return []gitlab.Image{{Name: busybox, Alias: alias, Entrypoint: []string{"sh", "-c"}, Command: []string{script}, Variables: variables}}
	}
	secret := []gitlab.Variable{{Key: "DB_PASSWORD", Value: "hunter2hunter2", Masked: true}}

	t.Run("the script waits for the port, and the pod's spec holds no secret", func(t *testing.T) {
		c := c.with(t)
		job := c.Enqueue(gitlabsim.Spec{
			Variables: secret,
			Services: service("web", `test ! -e /berth || exit 9; sleep 4; echo "$PASSWORD,$DB_PASSWORD" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp`,
				gitlab.Variable{Key: "PASSWORD", Value: "$DB_PASSWORD"}, gitlab.Variable{Key: "HEALTHCHECK_TCP_PORT", Value: "8080"}),
			Script: []string{"wget -qO- http://web:8080/", "sleep 300"},
		})
		pod := c.podOf(job)
		spec, _ := json.Marshal(pod)
		if strings.Contains(string(spec), "hunter2") || strings.Contains(string(spec), job.Token()) {
			t.Error("the pod holds a secret")
		}
		var shape []string
		for _, container := range pod.Spec.Containers {
			shape = append(shape, fmt.Sprint(container.Name, " ", container.Resources.Requests.Cpu(), " ", container.Resources.Requests.Memory()))
		}
		if got, want := strings.Join(shape, ", "), "helper 1m 0, build 0 256Mi, web 0 16Mi"; got != want {
			t.Errorf("containers are %q, want %q", got, want)
		}
		job.AwaitLine("[MASKED],").Cancel()
		job.Expect(rig.Want{State: gitlab.Canceled})
	})

	t.Run("the script waits for a slow pull", func(t *testing.T) {
		pulled := make(chan time.Time, 1)
		slow := serveImage(t, "bin/sh", staticShell(t), func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasSuffix(r.URL.Path, "/manifests/1") {
				time.Sleep(4 * time.Second)
				pulled <- time.Now()
			}
			return false
		})
		services := service("slow", "true")
		services[0].Name = slow
		got := c.with(t).Enqueue(gitlabsim.Spec{Services: services, Script: []string{"true"}}).Expect(rig.Want{})
		if len(pulled) == 0 || got.Finished.Before(<-pulled) {
			t.Error("the job ran before its service's image was there")
		}
	})
	c.expectNo("pods,secrets")
}

func TestAJobIsKeptAliveAndCanBeCancelledWhileItsPodWaits(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Table: `node_selector = {pool = "absent"}`})
	graceful, hard := c.Script("true"), c.Script("true")
	rig.Eventually(t, "a heartbeat", func() bool { return graceful.Snapshot().Updates > 0 && hard.Snapshot().Updates > 0 })
	graceful.Cancel()
	hard.Abort()
	graceful.Expect(rig.Want{State: gitlab.Canceled, Once: []string{"Running with berth", "canceled"}})
	c.expectNo("pods,secrets")
}

func TestAPodThatNeverRanIsPlacedAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	// The test binds the pod itself. A label on the node would do too, but the kubelet may learn of it after the scheduler, and refuse a pod.
	c.Start(rig.Config{Table: `scheduler_name = "absent"`})
	job := c.Script("echo 'ran' once")
	first := c.podOf(job)
	c.kubectl("delete", "pod", first.Name)
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Binding, metadata: {name: %s}, target: {kind: Node, name: node}}`, c.podOf(job).Name))
	job.Expect(rig.Want{Once: []string{"ran once", "Running with berth"}})
	if created := c.counts(always)["create pods"]; created != 2 {
		t.Errorf("%d pods were created, want 2", created)
	}
	c.expectNo("pods,secrets")
}

func TestAPodThatItsKubeletRefusesIsPlacedAgainUntilPollTimeout(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	// Naming the node goes round the scheduler, so it is the kubelet that finds no room.
	c.Start(rig.Config{Table: "poll_timeout = 20\nmemory_request = \"4Ti\"", Tail: `
[[runners.kubernetes.pod_spec]]
name = "node"
patch_type = "merge"
patch = "nodeName: node"`})
	c.Script("true").Expect(systemFailure("enough resource: memory"))
	if created := c.counts(always)["create pods"]; created < 2 || created > 15 {
		t.Errorf("%d pods were created, want a few", created)
	}
	c.expectNo("pods,secrets")
}
