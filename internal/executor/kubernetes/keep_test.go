package kubernetes

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const keepTwo = `keep_failed_jobs = {duration = "1m", limit = 2}`

var failedAndKept = job.Outcome{Reported: true, Kept: true, Failure: job.Failf(gitlab.ScriptFailure, "exit code 1")}

// failAndKeep has a job's agent ask for its pod to be kept, and removes the job.
func (c *fakeCluster) failAndKeep(j *fakeJob) {
	c.t.Helper()
	c.finish(j.Record().ID, failedAndKept)
	wantEqual(c.t, "the outcome", j.result(), failedAndKept)
	j.remove()
}

func TestAKeptPodCostsOneMoreRequestAndGoesOnTime(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager(keepTwo)
		running := m.run(1)
		c.editPod(1, func(pod *corev1.Pod) { pod.Status.StartTime = new(metav1.Now()) })
		advance(10 * time.Second)
		m.requests()
		c.failAndKeep(running)
		running.remove()
		wantJobs(t, adoptFor(55*time.Second, m))
		wantEqual(t, "the requests", m.requests(), []string{"patch pods"})
		wantEqual(t, "the pod's deadline", *c.pod(1).Spec.ActiveDeadlineSeconds, 76)
		wantEqual(t, "the concurrent ids in use", m.UsedConcurrentIDs().Len(), 1)

		// Its build container has not exited, as if the job had tampered with it.
		wantJobs(t, adoptFor(10*time.Second, m))
		wantEqual(t, "the requests", m.requests(), []string{"delete pods"})
		c.wantNoObjects(1)
	})
}

func TestManagersShareTheLimitOnKeptPods(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		one, other := c.startManager(keepTwo), c.startManager(keepTwo)
		c.failAndKeep(one.run(1))
		c.failAndKeep(other.run(2))
		c.failAndKeep(one.run(3))
		one.kill()
		wantJobs(t, adoptFor(2*time.Second, other))
		c.wantNoObjects(1)

		c.editPod(3, exit(jobpod.BuildName, 0, ""))
		wantJobs(t, adoptFor(50*time.Second, other))
		c.wantNoObjects(3)
		wantEqual(t, "the pods of job 2", len(c.podsOf(2)), 1)
	})
}

func TestAJobThatFailedWithNoManagerIsAdoptedOnceAndKept(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		first := c.startManager(keepTwo)
		first.kill(first.run(1))
		c.finish(1, failedAndKept)
		second := c.startManager(keepTwo)
		adopted := adoptFor(time.Minute, second)
		wantJobs(t, adopted, 1)
		wantEqual(t, "the outcome", adopted[0].result(), failedAndKept)
		adopted[0].remove()
		wantJobs(t, adoptFor(10*time.Second, second))
		wantEqual(t, "the job's pods", len(c.podsOf(1)), 1)
	})
}

func TestAJobCannotHaveItselfKept(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.failAndKeep(c.startManager().run(1))
		c.wantNoObjects(1)
	})
}

func TestWithoutTheRightToPatchAJobIsToldThatItWillNotBeKept(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager(keepTwo)
		m.api.Deny(func(r kubefake.Request) bool { return r.Verb == "patch" && r.Resource == "pods" })
		plan := m.open().order(1).Plan
		wantEqual(t, "the plan's Keep", plan.Keep, job.Keep{})
		wantText(t, strings.Join(plan.Warnings, "\n"), "Ignoring keep_failed_jobs")
	})
}

func TestAKeptPodIsNotAdoptedWhileTheWatchLags(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager(keepTwo)
		running := m.run(1)
		c.finish(1, failedAndKept)
		wantEqual(t, "the outcome", running.result(), failedAndKept)
		m.api.DelayWatches("pods", 10*time.Second)
		running.remove()
		wantJobs(t, adoptFor(2*time.Minute, m))
		c.wantNoObjects(1)
	})
}

func TestAKeptJobIsFoundAtOnceForItsJournalEntry(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager(keepTwo)
		c.failAndKeep(m.run(1))
		advance(time.Second)
		if found, err := m.FindJob(t.Context(), 1, time.Now()); !found || err != nil {
			t.Errorf("got %t and %v", found, err)
		}
	})
}
