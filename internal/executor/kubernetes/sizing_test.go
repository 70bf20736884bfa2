package kubernetes

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/sizehistory"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const sized = "memory_request = '2Gi'\nsizing = {enabled = true, max_memory_request = '4Gi'}"

func inProject(id int64) jobOption {
	return func(payload *gitlab.Payload) { payload.JobInfo.ProjectID = id }
}

// sizedJobs runs jobs, and gives each the next id.
type sizedJobs struct {
	*fakeCluster
	lastID int64
}

// run runs a job to an end that the edit gives it, and returns what its build container requested, such as "125Mi 1".
func (s *sizedJobs) run(m *fakeManager, end func(*corev1.Pod), options ...jobOption) string {
	s.t.Helper()
	s.lastID++
	j := m.run(s.lastID, options...)
	requests := s.pod(s.lastID).Spec.Containers[1].Resources.Requests
	s.editPod(s.lastID, end)
	j.result()
	j.remove()
	return requests.Memory().String() + " " + requests.Cpu().String()
}

func (s *sizedJobs) learn(m *fakeManager) {
	s.t.Helper()
	for range 3 {
		wantEqual(s.t, "the requests of a job with too little history", s.run(m, peakAt100Mi), "2Gi 1")
	}
}

var peakAt100Mi = exit(jobpod.HelperName, 0, string(job.Outcome{Reported: true, Peaks: job.Peaks{MemoryBytes: 100 << 20, MilliCPU: 200}}.Encode()))

func TestAJobIsSizedByItsOwnProjectsRunsOnAnyManager(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		jobs := &sizedJobs{fakeCluster: c}
		first, second := c.startManager(sized, "memory_request_overwrite_max_allowed = '8Gi'"), c.startManager(sized)
		jobs.learn(first)
		wantEqual(t, "the requests", jobs.run(second, peakAt100Mi), "128Mi 256m")
		wantText(t, second.jobLog.String(), "Requesting 128Mi of memory: the last 3 runs of this job peaked at 100Mi")
		wantEqual(t, "another project's", jobs.run(second, peakAt100Mi, inProject(2)), "2Gi 1")
		wantEqual(t, "those of a job that sets its own", jobs.run(first, peakAt100Mi, withVariable("KUBERNETES_MEMORY_REQUEST", "8Gi")), "8Gi 256m")
	})
}

func TestTheSizeGoesUpAtOnceAfterAShortage(t *testing.T) {
	killed := job.Outcome{Reported: true, Failure: job.Failf(gitlab.ScriptFailure, "exit code 137"), Peaks: job.Peaks{OutOfMemory: true}}
	for name, end := range map[string]func(*corev1.Pod){
		"a process is killed": exit(jobpod.HelperName, 0, string(killed.Encode())),
		"the helper is killed with the job": func(pod *corev1.Pod) {
			for _, container := range []string{jobpod.BuildName, jobpod.HelperName} {
				setState(pod, container, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}})
			}
		},
		"the node evicts the pod": func(pod *corev1.Pod) {
			pod.Status.Phase = corev1.PodFailed
			pod.Status.Reason = "Evicted"
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				jobs := &sizedJobs{fakeCluster: c}
				first, second := c.startManager(sized), c.startManager(sized)
				jobs.learn(first)
				jobs.run(first, end)
				wantEqual(t, "the requests", jobs.run(second, peakAt100Mi), "4Gi 256m")

				advance(5 * time.Second)
				first.kill()
				second.kill()
				wantEqual(t, "those after both managers were killed", jobs.run(c.startManager(sized), peakAt100Mi), "4Gi 256m")
			})
		})
	}
}

func TestTheHistorySurvivesARolloutAndADamagedSecret(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		damaged := &corev1.Secret{Data: map[string][]byte{sizehistory.SecretKey: []byte("not a history")}}
		damaged.Name = sizehistory.SecretName(testOwner)
		damaged.Namespace = testNamespace
		must(t, c.Create(damaged))
		jobs := &sizedJobs{fakeCluster: c}
		old := c.startManager(sized)
		jobs.learn(old)
		next := c.startManager(sized)
		old.exit()
		advance(time.Minute)
		wantEqual(t, "the requests", jobs.run(next, peakAt100Mi), "128Mi 256m")
		wantEqual(t, "the Secrets", len(kubefake.List[*corev1.Secret](c.Server)), 1)
	})
}

func TestAReservationCoversTheLargestSize(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsMemory, "7Gi")
		m := c.startManager(sized)
		m.reserve()
		m.wantNoRoom()
	})
}

func TestALowerBoundThatTheClusterRefusesStopsTheStart(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.Admit(func(pod *corev1.Pod) error {
			if pod.Spec.Containers[1].Resources.Requests.Memory().Value() < 1<<30 {
				return errors.New("minimum memory usage per Container is 1Gi")
			}
			return nil
		})
		_, err := c.newManager(sized).openExecutor(testOwner)
		wantError(t, err, "raise min_memory_request")
	})
}

func TestASizedJobTakesAWarmPodUnlessItNeedsMore(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		jobs := &sizedJobs{fakeCluster: c}
		m := c.startWarmManager(sized, "warm_pods = 2")
		jobs.learn(m)
		large := job.Outcome{Reported: true, Peaks: job.Peaks{MemoryBytes: 2 << 30}}
		wantEqual(t, "the requests in a warm pod", jobs.run(m, exit(jobpod.HelperName, 0, string(large.Encode()))), "2Gi 1")
		wantEqual(t, "those of a job that has grown", jobs.run(m, peakAt100Mi), "2560Mi 256m")
		wantEqual(t, "the misses", m.metric("berth_warm_pod_misses_total", "resources"), 1)
	})
}
