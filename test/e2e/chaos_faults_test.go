//go:build e2e && release

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// chaosFault is one kind of fault.
type chaosFault struct {
	name string
	// target is what its hits are.
	target string
	// inject returns when the fault is over, with how much it has hit.
	inject      func() (hits int)
	times, hits int
}

func (h *chaos) processFaults() []*chaosFault {
	return []*chaosFault{
		{name: "killed manager", target: "jobs", inject: h.killManager},
		{name: "rollout", target: "jobs", inject: h.replaceManager},
		{name: "deleted pod", target: "pods", inject: h.deletePod},
		{name: "GitLab outage", target: "requests", inject: h.interruptGitLab},
		{name: "API outage", target: "watches", inject: h.interruptAPI},
	}
}

// liveJobs returns the running jobs, without any that has run for so long that it is lost: to wait for that would only hide other problems.
func (h *chaos) liveJobs() []*chaosJob {
	return slices.DeleteFunc(h.queue.inState(gitlab.Running), func(job *chaosJob) bool { return time.Since(job.Snapshot().Accepted) > rig.Patience*3/4 })
}

// awaitDeletedPodsJobs waits until those have ended. Their records have gone, so only a manager's memory has their tokens.
func (h *chaos) awaitDeletedPodsJobs() {
	h.await("the jobs of deleted pods to end", func() bool {
		return !slices.ContainsFunc(h.liveJobs(), func(job *chaosJob) bool { return slices.Contains(h.queue.facts(job).causes, podDeleted) })
	})
}

// whileRecorded acts at a moment when every running job has its record.
func (h *chaos) whileRecorded(act func()) {
	h.awaitDeletedPodsJobs()
	h.intake.Lock()
	defer h.intake.Unlock()
	h.await("every running job to have its record", func() bool {
		objects := strings.Fields(h.kubectl("get", "pods,secrets", "-o", `jsonpath={range .items[*]}{.kind}/{.metadata.labels.berth-ci\.github\.io/job} {end}`))
		return !slices.ContainsFunc(h.liveJobs(), func(job *chaosJob) bool {
			if job.isOnShell {
				return h.queue.facts(job).starts == 0
			}
			return !slices.Contains(objects, fmt.Sprint("Pod/", job.ID())) || !slices.Contains(objects, fmt.Sprint("Secret/", job.ID()))
		})
	})
	act()
}

// jobsLeftBy returns how many jobs a manager had when it ended.
func jobsLeftBy(manager *rig.Manager) (jobs int) {
	log := manager.Log()
	for line, change := range map[string]int{"Job accepted": 1, "Job adopted": 1, "Job recovered": 1, "Job succeeded": -1, "Job failed": -1} {
		jobs += change * strings.Count(log, line)
	}
	return jobs
}

func (h *chaos) killManager() int {
	i := h.random.IntN(len(h.managers))
	killed := h.managers[i]
	h.whileRecorded(killed.Kill)
	h.managers[i] = h.startManager()
	return jobsLeftBy(killed)
}

func (h *chaos) replaceManager() int {
	i := h.random.IntN(len(h.managers))
	stopped := h.managers[i]
	h.managers[i] = h.startManager()
	stopped.Stop(syscall.SIGTERM)
	return jobsLeftBy(stopped)
}

// deletePod deletes any running pod, or half the time that of a script which it holds: a short job is mostly over before the kubelet stops it.
func (h *chaos) deletePod() int {
	if h.random.IntN(2) == 0 {
		return beforeNextScript(h.queue.podStarts, func(start scriptStart) int {
			hits := h.deleteOneOf(h.podsOf(start.job))
			select {
			case <-start.job.Done():
			case <-time.After(faultSetupTime):
			}
			return hits
		})
	}
	return h.deleteOneOf(slices.DeleteFunc(h.pods(), func(pod corev1.Pod) bool {
		job := h.queue.find(pod.Labels[jobpod.JobLabel])
		return pod.Status.Phase != corev1.PodRunning || (job != nil && job.hasEnded())
	}))
}

func (h *chaos) podsOf(job *chaosJob) []corev1.Pod {
	return h.pods("-l", fmt.Sprint(jobpod.JobLabel, "=", job.ID()))
}

func (h *chaos) deleteOneOf(pods []corev1.Pod) int {
	pick, force := h.random.Uint32(), h.random.IntN(2) == 0
	if len(pods) == 0 {
		return 0
	}
	pod := pods[int(pick)%len(pods)]
	args := []string{"delete", "pod", pod.Name, "--wait=false", "--ignore-not-found"}
	// Force takes the Secret at once, and so leaves no time to rescue it for a manager that is dead.
	manager := pod.Labels[jobpod.ManagerLabel]
	if force && slices.ContainsFunc(h.managers, func(m *rig.Manager) bool { return strings.Contains(m.Log(), manager) }) {
		args = append(args, "--grace-period=0", "--force")
	}
	if job := h.queue.find(pod.Labels[jobpod.JobLabel]); job != nil {
		h.queue.mayFail(job, podDeleted)
	}
	if h.kubectl(args...) == "" {
		return 0
	}
	return 1
}

func (h *chaos) sleepThroughOutage() { time.Sleep(time.Duration(1+h.random.IntN(4)) * time.Second) }

func (h *chaos) interruptGitLab() int {
	outages := []gitlabsim.Outage{gitlabsim.BadGateway, gitlabsim.Throttled, gitlabsim.Hang, gitlabsim.LostReplies}
	h.GitLab.SetOutage(outages[h.random.IntN(len(outages))])
	defer h.GitLab.SetOutage(gitlabsim.None)
	before := h.gitlabRequests.Load()
	h.sleepThroughOutage()
	return int(h.gitlabRequests.Load() - before)
}

func (h *chaos) interruptAPI() int {
	watches := h.proxy.watches.Load()
	h.proxy.setCut(true)
	h.sleepThroughOutage()
	h.proxy.setCut(false)
	h.awaitWatches()
	return int(watches)
}

func (h *chaos) awaitWatches() {
	const perManager = 3 // pods, Leases and quotas
	h.await("the managers to watch again", func() bool { return int(h.proxy.watches.Load()) >= perManager*len(h.managers) })
}
