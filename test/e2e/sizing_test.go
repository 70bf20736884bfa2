//go:build e2e

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestSizingLetsAQuotaRunMoreJobsAndGrowsAfterAKill(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("jobs", "requests.memory: 1600Mi", "")
	config := rig.Config{Concurrent: 10, Table: `memory_request = "512Mi"
memory_limit = "512Mi"
helper_memory_request = "16Mi"
sizing = {enabled = true}`}
	// Each job uses 40 MiB, and then waits for as long as its file is missing.
	start := func(count int) (jobs []rig.Job) {
		for range count {
			jobs = append(jobs, c.Script("dd if=/dev/zero of=/dev/null bs=40M count=20", "echo started", "until [ -e /tmp/open ]; do sleep 1; done"))
		}
		return jobs
	}
	finish := func(job rig.Job, line string) {
		c.kubectl("exec", c.podOf(job.AwaitLine("started")).Name, "-c", "build", "--", "touch", "/tmp/open")
		job.Expect(rig.Want{Once: []string{line}})
	}

	first := c.Start(config, withMetrics...)
	unsized := start(3)
	for _, job := range unsized {
		job.AwaitLine("started")
	}
	awaitMetric(t, first, `reason="quota_full",runner_name="rig"} 1`)
	for _, job := range unsized {
		finish(job, "Requesting 512Mi of memory: it is sized after 3 successful runs")
	}
	first.Stop(syscall.SIGQUIT)

	c.Start(config)
	sized := start(3 * len(unsized))
	for _, job := range sized {
		job.AwaitLine("started")
	}
	for _, job := range sized {
		finish(job, "Requesting 64Mi of memory: the last 3 runs of this job peaked at 4")
	}
	c.expectNoRejection()

	killed := c.Enqueue(gitlabsim.Spec{Script: []string{"tail /dev/zero"}, Timeout: time.Minute})
	killed.Expect(rig.Want{State: gitlab.Failed, Once: []string{"ran out of memory"}})
	c.expectNo("pods")
	c.Script("true").Expect(rig.Want{Once: []string{"Requesting 512Mi of memory: that is the upper bound"}})
}
