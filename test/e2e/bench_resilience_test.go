//go:build e2e && release

package e2e

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

func benchRecordDelay(t *testing.T, row string, delay time.Duration) {
	t.Helper()
	figure.Record(t, "Resilience", row, "Time", "%.1f s", delay.Seconds())
}

// benchOutage lets a job's script end while GitLab answers 502.
func benchOutage(t *testing.T) {
	t.Parallel()
	outage := benchSize(45*time.Second, 3*time.Second)
	c := newCluster(t)
	c.Start(rig.Config{})
	job, open := c.gated()
	c.GitLab.SetOutage(gitlabsim.BadGateway)
	open()
	time.Sleep(outage)
	c.GitLab.SetOutage(gitlabsim.None)
	back := time.Now()
	row := fmt.Sprintf("From the end of a GitLab outage of %.0f s until it has the result and artifacts of a job that ended in it", outage.Seconds())
	benchRecordDelay(t, row, expectWhole(t, job).Finished.Sub(back))
}

func benchKill(t *testing.T) {
	t.Parallel()
	benchAdoption(t, "From a manager's kill until another has adopted its job", (*rig.Manager).Kill)
}

func benchAdoption(t *testing.T, row string, end func(*rig.Manager)) {
	c := newCluster(t)
	first := c.Start(rig.Config{})
	job, open := c.gated()
	survivor := c.Start(rig.Config{})
	end(first)
	ended := time.Now()
	survivor.WaitLog("Job adopted")
	benchRecordDelay(t, row, time.Since(ended))
	open()
	expectWhole(t, job)
}

func benchSilentBucket(t *testing.T) {
	t.Parallel()
	b := newBenchRig(t, "shell", benchBerth)
	b.bucket.Intercept = func(http.ResponseWriter, *http.Request) bool {
		<-t.Context().Done()
		return true
	}
	b.start(b.timedConfig())
	got := benchSuccess(t, b.Enqueue(gitlabsim.Spec{Script: []string{"touch deps"}, Cache: []gitlab.Cache{{Key: "deps", Paths: []string{"deps"}}}}))
	benchRecordDelay(t, "A one-line job with a cache whose bucket never answers", got.Finished.Sub(got.Accepted))
}

// benchFaults has the short ones. They run in turn, so that none starts its pods while another is timed.
func benchFaults(t *testing.T) {
	t.Parallel()
	t.Run("exit", func(t *testing.T) {
		benchAdoption(t, "From a manager's clean exit until another has adopted its job", func(m *rig.Manager) { m.Stop(syscall.SIGTERM) })
	})
	t.Run("deleted pod", func(t *testing.T) {
		c := newCluster(t)
		c.Start(rig.Config{})
		job := c.Script("echo started", "sleep 300").AwaitLine("started")
		pod := c.podOf(job).Name
		deleted := time.Now()
		c.deleteByForce(pod)
		benchRecordDelay(t, "From a pod's forced deletion until its job has failed", job.Expect(systemFailure("was deleted")).Finished.Sub(deleted))
	})

	failingRegistry := serveImage(t, "bin/sh", staticShell(t), func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	for _, wait := range []struct{ reason, table, image string }{
		{reason: "a node", table: `node_selector = {pool = "absent"}`},
		{reason: "the registry", image: failingRegistry},
		{reason: "a volume", table: "volumes.secret = [{name = 'absent', mount_path = '/keys'}]"},
	} {
		t.Run(wait.reason, func(t *testing.T) {
			c := newCluster(t)
			c.Start(rig.Config{Table: wait.table})
			job := c.Enqueue(gitlabsim.Spec{Script: []string{"true"}, Image: wait.image})
			awaitText(t, job, "Waiting for "+wait.reason)
			benchRecordDelay(t, "From accept until the job's log says that it waits for "+wait.reason, time.Since(job.Snapshot().Accepted))
		})
	}
}
