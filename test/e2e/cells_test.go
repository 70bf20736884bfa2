//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const neighbourIP = "10.99.0.2"

// startNeighbour starts a second cluster, and returns its administrator's kubeconfig.
func startNeighbour(t *testing.T) string {
	t.Helper()
	t.Cleanup(func() { command(t, "../testbed/testbed", "neighbour", "down") })
	command(t, "../testbed/testbed", "neighbour", "up", agentImage, toolsImage)
	return filepath.Join(testbedDir, "neighbour", "admin.kubeconfig")
}

// door lets jobs in any cell wait for the test, by asking a server of its own.
type door struct {
	*rig.Rig
	address string
	open    sync.Map
}

func newDoor(r *rig.Rig) *door {
	listener, err := net.Listen("tcp", nodeIP+":0")
	if err != nil {
		r.T.Fatal(err)
	}
	r.T.Cleanup(func() { _ = listener.Close() })
	d := &door{Rig: r, address: listener.Addr().String()}
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if _, open := d.open.Load(request.URL.Path); !open {
				http.NotFound(w, request)
			}
		}))
	}()
	return d
}

func (d *door) job() rig.Job {
	return d.Enqueue(gitlabsim.Spec{
		Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
		Script:    []string{"echo started", fmt.Sprintf("until wget -q -O /dev/null http://%s/$CI_JOB_ID; do sleep 0.5; done 2>/dev/null", d.address), "echo fin''ished | tee out"},
	})
}

func (d *door) jobIn(cell string) rig.Job {
	d.T.Helper()
	job := d.job().AwaitLine("started")
	if got := job.Cells(); !slices.Equal(got, []string{cell}) {
		d.T.Fatalf("job %d went to %q, want %s", job.ID(), got, cell)
	}
	return job
}

func (d *door) finish(job rig.Job) {
	d.T.Helper()
	d.open.Store(fmt.Sprint("/", job.ID()), true)
	expectWhole(d.T, job)
}

func expectQueued(t *testing.T, job rig.Job, why string) {
	t.Helper()
	if time.Sleep(3 * time.Second); job.Snapshot().State != gitlabsim.Pending {
		t.Fatalf("a job was taken although %s:\n%s", why, job.Snapshot().Text())
	}
}

func cellIs(cell, state string) string {
	return fmt.Sprintf(`berth_cell_state{cell=%q,runner_name="rig",state=%q} 1`, cell, state)
}

// This test starts a second cluster, so it runs alone.
func TestOneManagerUsesTwoClustersAndAPool(t *testing.T) {
	leaveToReleaseCheck(t)
	far, c, g := startNeighbour(t), newCluster(t), newGroup(t, "docker-autoscaler")
	c.quota("ci", "pods: 2", "")
	c.Env = append(c.Env, g.Env...)
	pool := strings.ReplaceAll(g.config("max_instances = 1\ncapacity_per_instance = 1", staysWarm).Tail, "[runners.", "[runners.cells.")
	clusters := fmt.Sprintf(`
[[runners.cells]]
name = "near"
[[runners.cells]]
name = "far"
limit = 2
kubernetes = {kubeconfig = %q, namespace = "default"}
`, far)
	config := rig.Config{Concurrent: 10, Global: "check_interval = 1", Runner: "request_concurrency = 2", Tail: clusters + fmt.Sprintf(`
[[runners.cells]]
name = "vms"
executor = "docker-autoscaler"
docker = {image = %q, pull_policy = "never"}
%s`, toolsImage, pool)}
	output, _ := c.Berth(config, "check", "--live")
	expectText(t, output, "ok: rig: GitLab accepts", "ok: rig/near: ", "ok: rig/far: ", "ok: rig/vms: the provider lists")

	manager, d := c.Start(config, withMetrics...), newDoor(c.Rig)
	for _, cell := range []string{"near", "far", "vms"} {
		awaitMetric(t, manager, cellIs(cell, "taking"))
	}
	var jobs []rig.Job
	for _, cell := range []string{"near", "near", "far", "far", "vms"} {
		jobs = append(jobs, d.jobIn(cell))
	}
	if pods := command(t, "kubectl", "--kubeconfig", far, "get", "pods", "-o", "name"); strings.Count(pods, "pod/") != 2 || len(c.pods()) != 2 {
		t.Errorf("the far cluster has %q, and the near one %d pods", pods, len(c.pods()))
	}
	queued := d.job()
	expectQueued(t, queued, "every cell was full")
	d.finish(jobs[2])
	queued.AwaitLine("Using cell far").AwaitLine("started")
	d.finish(queued)

	// The far cluster's API server falls silent, with one job running there and room for another.
	silence := []string{"OUTPUT", "-d", neighbourIP, "-p", "tcp", "--dport", "6443", "-j", "DROP"}
	command(t, "iptables", append([]string{"-I"}, silence...)...)
	restore := sync.OnceFunc(func() { command(t, "iptables", append([]string{"-D"}, silence...)...) })
	defer restore()
	awaitMetric(t, manager, cellIs("far", "down"))
	queued = d.job()
	expectQueued(t, queued, "the only cell with room was cut off")
	d.finish(jobs[3])
	d.finish(jobs[0])
	queued.AwaitLine("Using cell near").AwaitLine("started")

	restore()
	awaitMetric(t, manager, `berth_cell_free_jobs{cell="far",runner_name="rig"} 2`)
	d.finish(d.jobIn("far"))

	// A cell that is removed keeps its job, and then its machine goes.
	config.Tail = clusters
	manager.Rewrite(c.TOML(config))
	manager.WaitLog("Config reloaded")
	for _, job := range []rig.Job{jobs[4], jobs[1], queued} {
		d.finish(job)
	}
	c.GitLab.EndLongPolls()
	g.expectDeleted(machineOf(t, jobs[4]))
	c.expectNo("pods,secrets")
	c.eventually("the far cluster to be cleaned up", func() bool {
		return command(t, "kubectl", "--kubeconfig", far, "get", "pods,secrets", "-o", "name") == ""
	})
	expectText(t, manager.Log(), "cell=far")
}

func TestAJobMovesToTheCellThatCanRunIt(t *testing.T) {
	t.Parallel()
	c, large := newCluster(t), newCluster(t)
	c.quota("ci", "requests.memory: 256Mi", "")
	c.otherPod("web", "128Mi")
	c.Start(rig.Config{Global: "check_interval = 1", Table: smallJobs + "memory_request_overwrite_max_allowed = '512Mi'\ncapacity.reserve = 'default'", Tail: fmt.Sprintf(`
[[runners.cells]]
name = "small"
[[runners.cells]]
name = "large"
kubernetes = {kubeconfig = "%s/kubeconfig", namespace = %q}
`, large.Dir, large.namespace)})
	for request, cells := range map[string]string{"48Mi": "small", "200Mi": "small large", "400Mi": "small large"} {
		job := c.Enqueue(gitlabsim.Spec{Variables: vars("KUBERNETES_MEMORY_REQUEST=" + request), Script: []string{"echo 'ran' once"}})
		if job.Expect(rig.Want{Once: []string{"ran once"}}); strings.Join(job.Cells(), " ") != cells {
			t.Errorf("a job of %s went to %q, want %s", request, job.Cells(), cells)
		}
		c.expectNo("secrets")
		time.Sleep(time.Second) // for the request that was opened meanwhile
	}
	c.expectNoRejection()
}

func TestAJobThatFindsNoNodeIsTriedInTheNextCell(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Tail: `
[[runners.cells]]
name = "spot"
kubernetes = {node_selector = {pool = "absent"}, poll_timeout = 3}
[[runners.cells]]
name = "on-demand"
`})
	c.Script("echo 'ran' once").Expect(rig.Want{Once: []string{"ran once", "Leaving cell spot", "no node was found"}, Lines: []string{"Using cell on-demand"}})
	c.expectNo("pods,secrets")
}

func TestRemoteCredentialsMayComeFromAPluginOrARotatingFile(t *testing.T) {
	leaveToReleaseCheck(t)
	for name, user := range map[string]string{
		"file":   "{tokenFile: DIR/token}",
		"plugin": "{exec: {apiVersion: client.authentication.k8s.io/v1, command: DIR/plugin, interactiveMode: Never}}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			issue := func(secret string) {
				c.kubectl("create", "secret", "generic", secret)
				writeFile(t, c.Dir+"/token", c.kubectl("create", "token", "berth", "--bound-object-kind=Secret", "--bound-object-name="+secret))
			}
			issue("first")
			plugin := `#!/bin/sh
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "'$(cat ` + c.Dir + `/token)'"}}'`
			if err := os.WriteFile(c.Dir+"/plugin", []byte(plugin), 0o700); err != nil {
				t.Fatal(err)
			}
			writeFile(t, c.Dir+"/remote", strings.Replace(command(t, "cat", c.Dir+"/kubeconfig"), "{token: "+c.token+"}", strings.ReplaceAll(user, "DIR", c.Dir), 1))
			c.Start(rig.Config{Tail: "[[runners.cells]]\nname = 'remote'\nkubernetes.kubeconfig = '" + c.Dir + "/remote'"})
			c.Script("true").Expect(rig.Want{})

			first := command(t, "cat", c.Dir+"/token")
			issue("second")
			c.kubectl("delete", "secret", "first")
			c.eventually("the first token to be void", func() bool {
				return exec.Command("kubectl", "--kubeconfig", c.Dir+"/kubeconfig", "--token", first, "get", "--raw", "/api/v1/namespaces/"+c.namespace+"/pods?labelSelector=a").Run() != nil
			})
			c.Script("true").Expect(rig.Want{})
		})
	}
}

// The other poller does what gitlab-runner does: it takes any job, and tries to create its pod until the quota lets it.
func TestBesideAPollerThatWritesNoClaimsNoJobFails(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("ci", "pods: 4", "")
	client, err := gitlab.NewClient(gitlab.Endpoint{URL: c.GitLab.URL()})
	if err != nil {
		t.Fatal(err)
	}
	foreign := func(id int64) {
		name := fmt.Sprint("runner-", id)
		for t.Context().Err() == nil {
			if _, err := c.tryKubectl("", "run", name, "--image", busybox, "--restart=Never", "--labels", fmt.Sprint("job.runner.gitlab.com/id=", id), "--", "sleep", "600"); err == nil {
				break
			}
			time.Sleep(300 * time.Millisecond)
		}
		time.Sleep(2 * time.Second)
		if _, err := c.tryKubectl("", "delete", "pod", name, "--grace-period=0", "--force"); err != nil {
			t.Errorf("the other runner's pod was touched: %v", err)
		}
	}
	var jobs []rig.Job
	for range 16 {
		jobs = append(jobs, c.Script("sleep 1"))
	}
	c.Start(rig.Config{Concurrent: 8, Global: "check_interval = 1", Runner: "request_concurrency = 2"})
	var pollers sync.WaitGroup
	for range 2 {
		pollers.Go(func() {
			for {
				answer, err := client.RequestJob(gitlab.Identity{Token: c.Runner.Token, SystemID: "s_other", Info: gitlab.NewInfo("kubernetes", true)}, "")
				if err != nil || answer.Job == nil {
					return
				}
				foreign(answer.Job.ID)
				if err := client.Job(answer.Job.ID, answer.Job.Token).Finish(t.Context(), gitlab.Update{State: gitlab.Success}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	pollers.Wait()
	shares := map[bool]int{}
	for _, job := range jobs {
		shares[job.Expect(rig.Want{}).SystemID == "s_other"]++
	}
	if shares[true] < 2 || shares[false] < 2 {
		t.Errorf("Berth ran %d jobs, and the other poller %d", shares[false], shares[true])
	}
	for _, request := range c.requests(always) {
		if strings.HasPrefix(request.ObjectRef.Name, "runner-") {
			t.Errorf("a foreign pod was touched: %s %s", request.Verb, request.RequestURI)
		}
	}
}
