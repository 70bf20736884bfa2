//go:build e2e && release

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var (
	chaosJobs = flag.Int("chaos.jobs", 30, "jobs in the chaos run")
	chaosSeed = flag.Uint64("chaos.seed", 1, "seed of the chaos run's faults")
)

const chaosLines = 12

// chaos makes faults. It keeps out of the windows that docs/resilience.md says cannot be closed, and no others:
// there, a job's token dies with the only process that has it.
type chaos struct {
	*cluster
	random   *rand.Rand
	proxy    *apiProxy
	managers []*rig.Manager
	jobs     []rig.Job
	// intake is held to keep job requests from GitLab.
	intake sync.RWMutex
	// victims are the jobs whose pods were deleted.
	victims map[string]bool
	runs    sync.Map
	faults  map[string]int
}

func TestChaos(t *testing.T) {
	h := &chaos{random: rand.New(rand.NewPCG(*chaosSeed, 0)), victims: map[string]bool{}, faults: map[string]int{}}
	h.cluster = newClusterWith(t, clusterOptions{gitlab: gitlabsim.Options{Wrap: h.wrap}})
	h.proxy = h.proxyAPI()
	h.managers = []*rig.Manager{h.startManager(), h.startManager()}
	for range *chaosJobs {
		h.jobs = append(h.jobs, h.Enqueue(gitlabsim.Spec{
			Timeout: time.Hour, Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
			Script: []string{
				"wget -qO- $CI_SERVER_URL/ran/$CI_JOB_ID",
				fmt.Sprintf("for i in $(seq %d); do echo line $i; sleep 0.%d; done", chaosLines, 1+h.random.IntN(9)), "touch out",
			},
		}))
	}

	faults := []func(){h.killManager, h.deletePod, h.interruptGitLab, h.interruptAPI, h.replaceManager}
	for slices.ContainsFunc(h.jobs, func(job rig.Job) bool { return job.Snapshot().State == gitlabsim.Pending }) || len(h.faults) < len(faults) {
		for _, i := range h.random.Perm(len(faults)) {
			time.Sleep(time.Duration(500+h.random.IntN(2000)) * time.Millisecond)
			faults[i]()
		}
	}
	t.Logf("seed %d: outcomes %v after faults %v", *chaosSeed, h.verify(), h.faults)

	h.expectNo("pods,secrets")
	h.eventually("the dead managers' Leases to go", func() bool { return len(strings.Fields(h.kubectl("get", "leases", "-o", "name"))) == len(h.managers) })
	for _, manager := range h.managers {
		manager.Stop(syscall.SIGQUIT)
	}
	h.expectNo("leases")
}

func (h *chaos) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, ok := strings.CutPrefix(r.URL.Path, "/ran/"); ok {
			if _, again := h.runs.LoadOrStore(id, true); again {
				h.T.Errorf("the script of job %s ran twice", id)
			}
			return
		}
		if strings.HasSuffix(r.URL.Path, "/jobs/request") {
			if !h.intake.TryRLock() {
				w.WriteHeader(http.StatusConflict)
				return
			}
			h.intake.RUnlock()
		}
		next.ServeHTTP(w, r)
	})
}

func (h *chaos) startManager() *rig.Manager {
	return h.Start(rig.Config{Concurrent: 5, Runner: "request_concurrency = 2"})
}

// whileRecorded acts at a moment when every running job has its record in the cluster.
func (h *chaos) whileRecorded(act func()) {
	h.intake.Lock()
	defer h.intake.Unlock()
	h.eventually("every running job to have its Secret", func() bool {
		secrets := strings.Fields(h.kubectl("get", "secrets", "-o", `jsonpath={.items[*].metadata.labels.berth-ci\.github\.io/job}`))
		return !slices.ContainsFunc(h.jobs, func(job rig.Job) bool {
			id := fmt.Sprint(job.ID())
			return job.Snapshot().State == gitlab.Running && (h.victims[id] || !slices.Contains(secrets, id))
		})
	})
	act()
}

func (h *chaos) killManager() {
	h.faults["kill"]++
	i := h.random.IntN(len(h.managers))
	h.whileRecorded(h.managers[i].Kill)
	h.managers[i] = h.startManager()
}

func (h *chaos) replaceManager() {
	h.faults["rollout"]++
	i := h.random.IntN(len(h.managers))
	next := h.startManager()
	h.managers[i].Stop(syscall.SIGTERM)
	h.managers[i] = next
}

func (h *chaos) deletePod() {
	h.faults["delete"]++
	pick, force := h.random.Uint32(), h.random.IntN(2) == 0
	pods := slices.DeleteFunc(h.pods(), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	if len(pods) == 0 {
		return
	}
	pod := pods[int(pick)%len(pods)]
	h.victims[pod.Labels["berth-ci.github.io/job"]] = true
	args := []string{"delete", "pod", pod.Name, "--wait=false", "--ignore-not-found"}
	// Force takes the Secret at once, and so leaves no time to rescue it for a manager that is dead.
	manager := pod.Labels["berth-ci.github.io/manager"]
	if force && slices.ContainsFunc(h.managers, func(m *rig.Manager) bool { return strings.Contains(m.Log(), manager) }) {
		args = append(args, "--grace-period=0", "--force")
	}
	h.kubectl(args...)
}

func (h *chaos) interruptGitLab() {
	h.faults["gitlab"]++
	outages := []gitlabsim.Outage{gitlabsim.BadGateway, gitlabsim.Throttled, gitlabsim.Hang, gitlabsim.LostReplies}
	h.GitLab.SetOutage(outages[h.random.IntN(len(outages))])
	time.Sleep(time.Duration(1+h.random.IntN(4)) * time.Second)
	h.GitLab.SetOutage(gitlabsim.None)
}

func (h *chaos) interruptAPI() {
	h.faults["api"]++
	h.proxy.setCut(true)
	time.Sleep(time.Duration(1+h.random.IntN(4)) * time.Second)
	h.proxy.setCut(false)
	h.eventually("the managers to watch again", func() bool { return h.proxy.watches.Load() == int32(3*len(h.managers)) })
}

func (h *chaos) verify() map[gitlab.State]int {
	var whole []string
	for line := range chaosLines {
		whole = append(whole, fmt.Sprint("line ", line+1))
	}
	outcomes := map[gitlab.State]int{}
	for _, job := range h.jobs {
		rig.Eventually(h.T, fmt.Sprint("the end of job ", job.ID()), func() bool { return job.Snapshot().FinalUpdates > 0 })
		got := job.Snapshot()
		outcomes[got.State]++
		if got.FinalUpdates != 1 {
			h.T.Errorf("job %d got %d final states", job.ID(), got.FinalUpdates)
		}
		if got.State != gitlab.Success && h.victims[fmt.Sprint(job.ID())] {
			job.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure})
			continue
		}
		job.Expect(rig.Want{Once: []string{"Running with berth", "Job succeeded"}})
		lines := slices.DeleteFunc(got.Lines(), func(line string) bool { return !strings.HasPrefix(line, "line ") })
		if !slices.Equal(lines, whole) || !hasItsChecksum(got) || got.Artifacts["archive"] == nil {
			h.T.Errorf("job %d: lines %q, checksum %v, %d artifacts", job.ID(), lines, got.Checksum, len(got.Artifacts))
		}
	}
	return outcomes
}
