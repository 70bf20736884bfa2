//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// smallJobs take 64Mi each.
const smallJobs = "memory_request = '48Mi'\nhelper_memory_request = '16Mi'\n"

var withMetrics = []string{"--listen-address", "127.0.0.1:0"}

// quota creates one, and waits for its status. The spec's other fields follow its limits.
func (c *cluster) quota(name, hard, rest string) {
	c.T.Helper()
	c.apply(fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: %s}, spec: {hard: {%s}, %s}}", name, hard, rest))
	c.kubectl("wait", "--for=jsonpath={.status.used}", "quota/"+name)
}

// otherPod takes quota, and needs no node.
func (c *cluster) otherPod(name, memory string) {
	c.T.Helper()
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeSelector: {pool: absent},
 containers: [{name: main, image: %q, resources: {requests: {memory: %s}}}]}}`, name, busybox, memory))
}

func (c *cluster) expectNoRejection() {
	c.T.Helper()
	for _, request := range c.requests(always) {
		if request.isOverQuota() {
			c.T.Errorf("rejected: %s", request.ResponseStatus.Message)
		}
	}
}

// expectAtMostPods checks that no manager has asked for a pod while that many of theirs existed.
// Unlike expectNoRejection it does not depend on the quota's status, which a busy controller can set back to an earlier count.
func (c *cluster) expectAtMostPods(most int) {
	c.T.Helper()
	requests := c.requests(always)
	slices.SortFunc(requests, func(a, b auditEvent) int { return a.RequestReceivedTimestamp.Compare(b.RequestReceivedTimestamp) })
	existing := map[string]bool{}
	for _, request := range requests {
		switch {
		case request.isDryRun():
		case request.call() == "delete pods":
			delete(existing, request.ObjectRef.Name)
		case request.call() == "create pods" && len(existing) >= most:
			c.T.Errorf("%s was asked for beside %v", request.ObjectRef.Name, slices.Sorted(maps.Keys(existing)))
		case request.call() == "create pods" && request.ResponseStatus.Code == http.StatusCreated:
			existing[request.ObjectRef.Name] = true
		}
	}
}

// peak returns the most that the jobs weighed at once, from their acceptance to their end.
func peak(jobs []rig.Job, weight func(int) int) (most int) {
	for _, job := range jobs {
		at, total := job.Snapshot().Accepted, 0
		for i, other := range jobs {
			if got := other.Snapshot(); !got.Accepted.After(at) && got.Finished.After(at) {
				total += weight(i)
			}
		}
		most = max(most, total)
	}
	return most
}

func one(int) int { return 1 }

func (c *cluster) runAll(count int, script string) (jobs []rig.Job) {
	c.T.Helper()
	for range count {
		jobs = append(jobs, c.Script(script))
	}
	for _, job := range jobs {
		job.Expect(rig.Want{})
	}
	return jobs
}

func awaitMetric(t *testing.T, manager *rig.Manager, line string) {
	t.Helper()
	rig.Eventually(t, "the metric "+line, func() bool { return strings.Contains(manager.Metrics(), line+"\n") })
}

// This test is timed, so it runs alone.
func TestMixedJobsShareAQuotaWithAnotherWorkloadThroughARollout(t *testing.T) {
	leaveToReleaseCheck(t)
	c := newCluster(t)
	c.quota("ci", "requests.memory: 640Mi", "")
	c.otherPod("web", "200Mi")
	c.otherPod("batch", "56Mi")
	const room = 640 - 256
	config := rig.Config{Concurrent: 8, Runner: "request_concurrency = 4", Table: smallJobs + "memory_request_overwrite_max_allowed = '112Mi'"}
	generation := func() []*rig.Manager { return []*rig.Manager{c.Start(config), c.Start(config), c.Start(config)} }
	old := generation()

	var (
		jobs   []rig.Job
		sizes  []int
		random = rand.New(rand.NewPCG(1, 0))
	)
	for range 30 {
		size := []int{16, 16, 48, 112}[random.IntN(4)]
		sizes = append(sizes, size+16)
		jobs = append(jobs, c.Enqueue(gitlabsim.Spec{Variables: vars(fmt.Sprintf("KUBERNETES_MEMORY_REQUEST=%dMi", size)), Script: []string{"sleep 2"}}))
	}
	jobs[8].Expect(rig.Want{})
	next := generation()
	for _, manager := range old {
		manager.Signal(syscall.SIGTERM)
	}
	var longest time.Duration
	for _, job := range jobs {
		got := job.Expect(rig.Want{Lacks: []string{"for quota"}})
		longest = max(longest, got.Finished.Sub(got.Accepted)-2*time.Second)
	}
	most := peak(jobs, func(i int) int { return sizes[i] })
	t.Logf("peak %dMi of %dMi, longest wait %s, all done in %s", most, room, longest, time.Since(jobs[0].Snapshot().Queued))
	if most > room || most <= room-128 {
		t.Errorf("the jobs took %dMi at most, with room for %dMi", most, room)
	}
	c.expectNoRejection()
	for _, manager := range slices.Concat(old, next) {
		manager.Stop(syscall.SIGQUIT)
	}
	c.expectNo("secrets,leases")
}

// This test runs alone, since a job whose create is slow is also written to the journal.
func TestWithPlentyOfRoomAJobStillCostsThreeRequests(t *testing.T) {
	c := newCluster(t)
	c.quota("ci", "requests.memory: 100Gi, secrets: 1000", "")
	config := rig.Config{Runner: "request_concurrency = 2", Table: smallJobs}
	c.Start(config, "--debug")
	c.Start(config, "--debug")
	rig.Eventually(t, "both managers to hold their requests", func() bool { return c.GitLab.OpenRequests() == 4 })
	began := time.Now()
	c.runAll(10, "true")
	c.expectNo("pods,secrets")
	counts, renewals := c.counts(began), 2*(int(time.Since(began)/(10*time.Second))+1)
	delete(counts, "watch pods") // those at the start may be recorded late
	// Admission answers with a conflict when it loses the race for the quota's status too often, and the object is then sent again.
	for _, request := range c.requests(began) {
		if request.Verb == "create" && !request.isDryRun() && request.ResponseStatus.Code == http.StatusConflict {
			counts[request.call()]--
		}
	}
	if counts["patch leases"] > renewals || counts["create pods"] != 10 || counts["create secrets"] != 10 || counts["delete pods"] != 10 ||
		counts["dry run"]+counts["list resourcequotas"] > 0 {
		t.Errorf("ten jobs cost %v", counts)
	}
}

// The budgets are those of docs/capacity.md. They leave out each manager's renewal of its Lease. This test runs alone, since
// on a starved machine the watches are late, and more claims collide.
func TestTenManagersOnAScarceQuotaKeepToTheirBudget(t *testing.T) {
	leaveToReleaseCheck(t)
	const managers, idleBudget, jobBudget = 10, 2.0, 15.0
	c := newCluster(t)
	c.quota("ci", "requests.memory: 320Mi", "")
	for range managers {
		c.Start(rig.Config{Runner: "request_concurrency = 4", Table: smallJobs})
	}
	cost := func(during func()) (requests float64, took time.Duration) {
		began := time.Now()
		during()
		took = time.Since(began)
		return float64(len(c.requests(began))) - managers*took.Seconds()/10, took
	}
	time.Sleep(4 * time.Second) // each asks once when it starts
	idle, took := cost(func() { time.Sleep(20 * time.Second) })
	idle /= took.Seconds()

	var jobs []rig.Job
	busy, _ := cost(func() { jobs = c.runAll(25, "sleep 1") })
	busy /= float64(len(jobs))
	t.Logf("idle: %.1f requests a second; saturated: %.1f for each job", idle, busy)
	if most := peak(jobs, one); idle > idleBudget || busy > jobBudget || most > 5 {
		t.Errorf("over budget, or %d jobs at once with room for 5", most)
	}
	c.expectNoRejection()
}

func TestAFullQuotaIsSaidOnceAndShownInMetrics(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("ci", "requests.memory: 128Mi", "")
	c.otherPod("web", "100Mi")
	queued := c.Script("true")
	manager := c.Start(rig.Config{Runner: "request_concurrency = 3", Table: smallJobs}, withMetrics...)
	manager.WaitLog("reason=quota_full quota=ci resource=requests.memory shortfall=36Mi")
	expectText(t, manager.Metrics(), `berth_capacity_declining{cell="",reason="quota_full",runner_name="rig"} 1`,
		`berth_capacity_declines_total{cell="",reason="quota_full",runner_name="rig"} 1`, `berth_capacity_room_jobs{cell="",runner_name="rig"} 0`,
		`berth_capacity_limit_jobs{cell="",runner_name="rig"} 2`, `quota="ci",resource="requests.memory"} 2.9360128e+07`)
	if c.GitLab.Requests() > 0 {
		t.Error("a job was asked for")
	}
	c.deleteByForce("web")
	queued.Expect(rig.Want{})
	manager.WaitLog("There is room for jobs again")
	if count := strings.Count(manager.Log(), "Declining jobs"); count != 1 {
		t.Errorf("declining was logged %d times", count)
	}
	c.expectNoRejection()
}

func TestAReservationIsWhatAdmissionCharges(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.applyGlobal(fmt.Sprintf(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %[1]s}, value: 0}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %[1]s}, handler: runc, overhead: {podFixed: {memory: 30Mi}}}`, c.namespace))
	c.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, defaultRequest: {memory: 10Mi}}]}}")
	scope := "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [%s]}]}"
	c.quota("shard", "requests.memory: 179Mi", fmt.Sprintf(scope, c.namespace)) // two pods of 60Mi, or three without any one part
	c.quota("other-shard", "pods: 0", fmt.Sprintf(scope, "other"))
	c.quota("shared", "requests.memory: 1Gi, count/secrets: 5", "")
	config := rig.Config{Runner: "request_concurrency = 4", Table: fmt.Sprintf(`priority_class_name = %[1]q
runtime_class_name = %[1]q
services = [{name = %q, command = ["sleep", "300"]}]`, c.namespace, busybox)}

	output, _ := c.Berth(config, "check", "--live")
	expectText(t, output, "quota shard: 179Mi of 179Mi requests.memory is free, and a job takes 60Mi", "count/secrets is free", "jobs that fit: 2 now")
	c.Start(config)
	if most := peak(c.runAll(5, "sleep 3"), one); most > 2 {
		t.Errorf("%d jobs ran at once", most)
	}
	c.expectAtMostPods(2)
}

func TestAQuotaOnSecretsHoldsJobsBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.kubectl("create", "secret", "generic", "other")
	c.quota("ci", "secrets: 2", "")
	c.Start(rig.Config{Runner: "request_concurrency = 2"})
	c.Start(rig.Config{Runner: "request_concurrency = 2"})
	if most := peak(c.runAll(3, "sleep 1"), one); most > 1 {
		t.Errorf("%d jobs ran at once", most)
	}
	c.expectNoRejection()
}

func TestAJobLargerThanItsReservationWaitsAndIsNotOvertaken(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("ci", "requests.memory: 192Mi", "")
	config := rig.Config{Table: smallJobs + "memory_request_overwrite_max_allowed = '1Gi'\ncapacity.reserve = 'default'"}
	manager := c.Start(config, withMetrics...)
	sized := func(request string) rig.Job {
		return c.Enqueue(gitlabsim.Spec{Variables: vars("KUBERNETES_MEMORY_REQUEST=" + request), Script: []string{"true"}})
	}
	first, open := c.gated()
	large := sized("176Mi")
	rig.Eventually(t, "the job to say that it waits", func() bool { return strings.Contains(large.Snapshot().Text(), "short by 64Mi") })
	small := c.Script("true")
	c.Start(config).WaitLog("reason=job_waiting")
	expectText(t, manager.Metrics(), `berth_capacity_oversized_jobs_total{cell="",runner_name="rig"} 1`, `berth_capacity_waiting_jobs{cell="",runner_name="rig"} 1`)
	open()
	expectWhole(t, first)
	got := large.Expect(rig.Want{Once: []string{"Running with berth", "for quota: the pod needs 192Mi of requests.memory"}})
	// Unlike the wait for quota, one that follows the pod's creation leaves the log without a checksum.
	startedSlowly := strings.Count(got.Text(), "Waiting for ") > strings.Count(got.Text(), "Waiting for quota")
	if got.Checksum != gitlabsim.ChecksumMatched && !startedSlowly || small.Expect(rig.Want{}).Accepted.Before(got.Finished) {
		t.Error("the log is not whole, or the job was overtaken")
	}
	sized("1000Mi").Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ConfigurationError, Once: []string{"needs 1016Mi of requests.memory, and quota ci allows 192Mi"}})
	c.expectNoRejection()
}

func TestAJobThatFindsNoRoomFailsAfterPollTimeout(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("ci", "requests.memory: 192Mi", "")
	c.otherPod("web", "100Mi")
	manager := c.Start(rig.Config{Table: smallJobs + "poll_timeout = 10\nservice_memory_request = '64Mi'\nmemory_request_overwrite_max_allowed = '1Gi'"})
	manager.WaitLog("The configured size is reserved, since the largest could never fit")
	c.Enqueue(gitlabsim.Spec{Services: []gitlab.Image{{Name: busybox}}, Script: []string{"true"}}).Expect(systemFailure("found no room within 10s"))
	c.Script("true").Expect(rig.Want{})
}

func TestAnIdleRunnerLeavesTheLastSlotToABusyOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("ci", "pods: 1", "")
	idle := c.with(t)
	idle.Runner = c.GitLab.AddRunner()
	idle.Start(rig.Config{Runner: "request_concurrency = 4"})
	c.Start(rig.Config{})
	jobs := c.runAll(3, "true")
	// A held request would have kept the slot for 50 s.
	for i, job := range jobs[1:] {
		if gap := job.Snapshot().Accepted.Sub(jobs[i].Snapshot().Finished); gap > 25*time.Second {
			t.Errorf("the slot was unused for %s", gap)
		}
	}
	c.expectAtMostPods(1)
}

func TestAKilledManagersClaimExpires(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	var stuck atomic.Bool
	arrived := make(chan struct{})
	c := newClusterWith(t, clusterOptions{gitlab: gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/jobs/request") || stuck.Swap(true) {
				next.ServeHTTP(w, r)
				return
			}
			close(arrived)
			<-t.Context().Done()
		})
	}}})
	c.quota("ci", "pods: 1", "")
	doomed := c.Start(rig.Config{})
	<-arrived
	queued := c.Script("true")
	survivor := c.Start(rig.Config{})
	survivor.WaitLog("reason=reserved")
	if state := queued.Snapshot().State; state != gitlabsim.Pending {
		t.Errorf("the job is %s, although an open request holds the only slot", state)
	}
	doomed.Kill()
	queued.Expect(rig.Want{})
}

func TestANamedQuotaMustBeThere(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	queued := c.Script("true")
	manager := c.Start(rig.Config{Table: "capacity.quota = 'ci'"}, withMetrics...)
	manager.WaitLog("the quota ci, which capacity.quota names, is missing")
	awaitMetric(t, manager, `berth_capacity_declining{cell="",reason="quota_missing",runner_name="rig"} 1`)
	if c.GitLab.Requests() > 0 {
		t.Error("a job was asked for")
	}
	c.quota("ci", "pods: 1", "")
	queued.Expect(rig.Want{})
}

func TestWithoutTheRightToQuotasOnlyACapacityTableStopsTheStart(t *testing.T) {
	t.Parallel()
	c := newClusterWith(t, clusterOptions{role: "testdata/upstream-role.yaml"})
	c.quota("ci", "requests.memory: 128Mi", "")
	asked := c.Launch(c.TOML(rig.Config{Table: smallJobs + "capacity.quota = 'ci'"}))
	if asked.Wait() == 0 || !strings.Contains(asked.Log(), "may not list and watch resourcequotas") {
		t.Errorf("the manager said:\n%s", asked.Log())
	}

	manager := c.Start(rig.Config{Table: smallJobs + "retry_limits = {'exceeded quota' = 3}"})
	c.otherPod("web", "100Mi")
	c.Script("true").Expect(systemFailure("in 3 tries (retry_limits)", "Waiting up to"))
	c.deleteByForce("web")
	c.Script("true").Expect(rig.Want{})
	if count := strings.Count(manager.Log(), "whether or not a quota has room"); count != 1 {
		t.Errorf("the warning came %d times", count)
	}
}

func TestWithoutTheRightToLeasesAManagersEntriesStillShareTheCount(t *testing.T) {
	t.Parallel()
	role, err := os.ReadFile("testdata/upstream-role.yaml")
	file := filepath.Join(t.TempDir(), "role.yaml")
	if err != nil || os.WriteFile(file, append(role, `  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}`...), 0o600) != nil {
		t.Fatal(err)
	}
	c := newClusterWith(t, clusterOptions{role: file})
	c.quota("ci", "pods: 2", "")
	second := c.with(t)
	second.Runner = c.GitLab.AddRunner()
	config := rig.Config{Concurrent: 8, Runner: "request_concurrency = 3"}
	_, entry, _ := strings.Cut(second.TOML(config), "[[runners]]")
	config.Tail = "[[runners]]" + entry
	var jobs []rig.Job
	for range 3 {
		jobs = append(jobs, c.Script("sleep 1"), second.Script("sleep 1"))
	}
	c.Start(config).WaitLog("each manager counts only its own claims")
	for _, job := range jobs {
		job.Expect(rig.Want{})
	}
	if most := peak(jobs, one); most > 2 {
		t.Errorf("%d jobs ran at once", most)
	}
	c.expectAtMostPods(2)
}

func TestCheckLiveWarnsOfAQuotaThatTheNodesCannotHold(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.grantEverywhere(`  - {apiGroups: [""], resources: [nodes], verbs: [list]}` + "\n")
	c.quota("ci", "requests.memory: 100Ti", "")
	output, _ := c.Berth(rig.Config{Table: smallJobs + "namespace_overwrite_allowed = '^ci-'"}, "check", "--live")
	expectText(t, output, "allows 100Ti of requests.memory, but the matching nodes hold", "escapes the gate")
}

func TestADrillProvesTheQuotaThroughARollAndAKill(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("ci", "requests.memory: 192Mi", "")
	output, passed := c.Berth(rig.Config{Table: smallJobs}, "drill", "--managers", "2", "--jobs", "9", "--roll", "--kill", "--format", "json")
	var reports []struct {
		Budget, Declines int
		Lag              float64 `json:"mean_quota_lag_seconds"`
		Managers         []struct{ Fate string }
	}
	if err := json.NewDecoder(strings.NewReader(output[strings.Index(output, "\n[")+1:])).Decode(&reports); err != nil || !passed {
		t.Fatalf("%v\n%s", err, output)
	}
	if got := reports[0]; got.Budget != 3 || got.Declines == 0 || got.Lag == 0 || len(got.Managers) != 5 {
		t.Errorf("got:\n%s", output)
	}
	expectText(t, output, "replaced", "killed", "by quota (room for 3 at the start)")
	c.expectNo("pods,secrets,leases")
}
