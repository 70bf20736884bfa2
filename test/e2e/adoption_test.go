//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// gated queues a job that runs until open is called, and leaves an artifact.
func (c *cluster) gated() (_ rig.Job, open func()) {
	c.T.Helper()
	job := c.Enqueue(gatedJob)
	return job, c.awaitGate(job)
}

var gatedJob = gitlabsim.Spec{
	Script:    []string{"echo started", "until [ -e /tmp/open ]; do sleep 0.5; done", "echo fin''ished | tee out"},
	Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
}

// awaitGate waits until a gatedJob runs.
func (c *cluster) awaitGate(job rig.Job) (open func()) {
	c.T.Helper()
	pod := c.podOf(job.AwaitLine("started"))
	return func() {
		c.kubectl("exec", "--namespace", pod.Namespace, pod.Name, "-c", "build", "--", "touch", "/tmp/open")
	}
}

func expectWhole(t *testing.T, job rig.Job) gitlabsim.Snapshot {
	t.Helper()
	got := job.Expect(rig.Want{Once: []string{"finished", "Job succeeded"}})
	if !rig.HasItsChecksum(got) || got.Artifacts["archive"] == nil {
		t.Errorf("the checksum is %v, and there are %d artifacts", got.Checksum, len(got.Artifacts))
	}
	return got
}

func adopted(manager *rig.Manager) int { return strings.Count(manager.Log(), "Job adopted") }

func TestANewManagerAdoptsBeforeItAsks(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	old := c.Start(rig.Config{Concurrent: 1})
	first, open := c.gated()
	old.Stop(syscall.SIGTERM)

	second := c.Script("true")
	next := c.Start(rig.Config{Concurrent: 1})
	if adopted(next) != 1 {
		t.Fatal("the manager takes jobs without having adopted")
	}
	open()
	if finished, accepted := expectWhole(t, first).Finished, second.Expect(rig.Want{}).Accepted; accepted.Before(finished) {
		t.Error("the adopted job did not count against concurrent")
	}
	next.Stop(syscall.SIGQUIT)
	c.expectNo("pods,secrets,leases")
}

func TestOneSurvivorAdoptsSoonAfterACleanExit(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	old := c.Start(rig.Config{})
	job, open := c.gated()
	survivors := []*rig.Manager{c.Start(rig.Config{}), c.Start(rig.Config{})}
	old.Stop(syscall.SIGTERM)
	exited := time.Now()
	// Well short of the Lease's expiry, which is all that a loaded machine can promise.
	rig.Within(t, 15*time.Second, "an adoption", func() bool { return adopted(survivors[0])+adopted(survivors[1]) > 0 })
	t.Logf("adopted %s after the exit", time.Since(exited))
	open()
	expectWhole(t, job)
	c.expectNo("pods,secrets")
	if count := adopted(survivors[0]) + adopted(survivors[1]); count != 1 {
		t.Errorf("the job was adopted %d times", count)
	}
}

func TestASurvivorDealsWithAllThatHappenedAfterAKill(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	doomed := c.Start(rig.Config{})
	running, openRunning := c.gated()
	finished, openFinished := c.gated()
	dead, _ := c.gated()
	deleted, _ := c.gated()

	stranger := c.with(t)
	stranger.Runner = c.GitLab.AddRunner()
	strangersManager := stranger.Start(rig.Config{})
	foreign, _ := stranger.gated()
	strangersManager.Kill()

	survivor := c.Start(rig.Config{})
	doomed.Kill()
	killed := time.Now()
	openFinished()
	expectWhole(t, finished) // with no manager at all
	c.kubectl("exec", c.podOf(dead).Name, "-c", "helper", "--", "sh", "-c", "(sleep 1; kill -ABRT 1) >/dev/null 2>&1 &")
	c.kubectl("delete", "pod", c.podOf(deleted).Name, "--wait=false")

	rig.Within(t, 45*time.Second-time.Since(killed), "the adoptions", func() bool { return adopted(survivor) == 4 })
	t.Logf("adopted %s after the kill", time.Since(killed))
	dead.Expect(systemFailure("the helper container ended"))
	deleted.Expect(systemFailure("was deleted"))
	openRunning()
	expectWhole(t, running)

	survivor.Stop(syscall.SIGQUIT)
	c.eventually("only the other runner's objects to be left", func() bool {
		left := strings.Fields(c.kubectl("get", "pods,secrets,leases", "-o", "name"))
		return len(left) == 3 && !slices.ContainsFunc(left, func(name string) bool { return !strings.Contains(name, string(stranger.owner())) })
	})
	if state := foreign.Snapshot().State; state != gitlab.Running {
		t.Errorf("the other runner's job is %s", state)
	}
}

func TestJobsRunAndAreClearedUpUnderGitLabRunnersRole(t *testing.T) {
	t.Parallel()
	c := newClusterWith(t, clusterOptions{role: "testdata/upstream-role.yaml"})
	first := c.Start(rig.Config{})
	first.WaitLog("Missing RBAC")
	job, open := c.gated()
	first.Kill()
	c.Start(rig.Config{})
	open()
	expectWhole(t, job)
	c.Script("cat README.md").Expect(rig.Want{Lines: []string{"hello"}})
	c.expectNo("pods,secrets")
	for _, request := range c.requests(always) {
		if request.ResponseStatus.Code == 403 {
			t.Errorf("refused: %s %s", request.Verb, request.RequestURI)
		}
	}
}

// The pod and Secret are written out, since they are what a later release will meet.
func TestAJobOfTheFirstReleaseIsAdopted(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	job := c.Script("true")
	client, err := gitlab.NewClient(gitlab.Endpoint{URL: c.GitLab.URL()})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := client.RequestJob(gitlab.Identity{Token: c.Runner.Token, Info: gitlab.NewInfo("kubernetes", true)}, ""); err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprintf("berth-%s-%d-1", c.owner(), job.ID())
	c.apply(fmt.Sprintf(`
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: earlier, labels: {berth-ci.github.io/runner: "%[2]s"}}, spec: {holderIdentity: ""}}
---
{apiVersion: v1, kind: Pod,
 metadata: {name: %[1]s, labels: {berth-ci.github.io/runner: "%[2]s", berth-ci.github.io/manager: earlier, berth-ci.github.io/job: "%[3]d"},
            annotations: {berth-ci.github.io/seat: '{"project_id":1,"number":0,"in_project":0}'}},
 spec: {restartPolicy: Never, containers: [
   {name: build, image: %[5]q, command: [sh, -c, "trap 'exit 0' TERM; sleep 300 & wait"]},
   {name: helper, image: %[5]q, command: [sh, -c, "trap 'exit 0' TERM; sleep 300 & wait"]}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: %[1]s}, stringData: {plan: unreadable,
 record: '{"version":1,"id":%[3]d,"token":"%[4]s","accepted":"%[6]s","deadline":"%[7]s","timestamps":true}'}}`,
		name, c.owner(), job.ID(), job.Token(), busybox,
		time.Now().Add(-2*time.Minute).Format(time.RFC3339), time.Now().Add(-time.Minute).Format(time.RFC3339)))
	c.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod/"+name)

	c.Start(rig.Config{})
	// Its agent ignores the deadline, so the manager enforces it.
	job.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ExecutionTimeout, Once: []string{"the job's timeout"}})
	c.expectNo("pods")
}
