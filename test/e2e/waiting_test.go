//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestAJobSaysWhyItWaitsAndIsNotBlamedForItsTimeout(t *testing.T) {
	t.Parallel()
	inCluster := func(t *testing.T) *rig.Rig { return newCluster(t).Rig }
	onDocker := func(t *testing.T) *rig.Rig { return newEngine(t).Rig }
	unavailable := func(_ *testing.T, w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}
	stalled := func(t *testing.T, _ http.ResponseWriter, r *http.Request) bool {
		isLayer := strings.Contains(r.URL.Path, "/blobs/")
		if isLayer {
			<-t.Context().Done() // the daemon keeps the request open even after the pull is canceled
		}
		return isLayer
	}
	for _, test := range []struct {
		name, table string
		newRig      func(*testing.T) *rig.Rig
		registry    func(*testing.T, http.ResponseWriter, *http.Request) bool
		// reason follows "waiting for".
		reason, detail, cause string
	}{
		{"no node matches", `node_selector = {pool = "absent"}`, inCluster, nil, "a node", "didn't match", "unschedulable"},
		{"the registry fails", "", inCluster, unavailable, "the registry", "503", "registry"},
		{"a volume is missing", "volumes.secret = [{name = 'absent', mount_path = '/keys'}]", inCluster, nil, "a volume", `secret "absent" not found`, "start_timeout"},
		{"a pull stalls, on Docker", "", onDocker, stalled, "an image", "is being pulled", "start_timeout"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			r := test.newRig(t)
			manager := r.Start(rig.Config{Table: test.table}, withMetrics...)
			spec := gitlabsim.Spec{Script: []string{"true"}, Timeout: 40 * time.Second}
			if test.registry != nil {
				spec.Image = serveImage(t, "bin/sh", staticShell(t), func(w http.ResponseWriter, r *http.Request) bool { return test.registry(t, w, r) })
			}
			job := r.Enqueue(spec)
			awaitText(t, job, "Waiting for "+test.reason)
			t.Logf("the log said why %s after the job was accepted", time.Since(job.Snapshot().Accepted).Round(100*time.Millisecond))
			manager.WaitLog("Job is waiting for " + test.reason)
			_, status := manager.Get("/status.json")
			expectText(t, strings.Join(strings.Fields(status), ""), `"waiting":"`+strings.ReplaceAll(test.reason, " ", ""), `"running":false`)

			got := job.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure})
			_, lastLines, _ := strings.Cut(got.Text(), "Job failed")
			expectText(t, lastLines, test.detail)
			manager.WaitLog("cause=" + test.cause)
		})
	}
}

func TestAJobsLogNamesItsNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{})
	c.Script("true").Expect(rig.Want{Once: []string{", on node node..."}})
}

func TestABuildContainerThatDiesDuringTheCheckoutEndsItsJobAtOnce(t *testing.T) {
	t.Parallel()
	// The hook is a part of the checkout, and never ends.
	config := rig.Config{Runner: `pre_get_sources_script = "echo checking; sleep 600"`}
	t.Run("docker", func(t *testing.T) {
		t.Parallel()
		e := newEngine(t)
		e.Start(config)
		job := e.Script("true").AwaitLine("checking")
		e.docker("kill", e.container(job, "build"))
		job.Expect(rig.Want{State: gitlab.Failed, Once: []string{"build container was killed"}})
	})
	t.Run("kubernetes", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t)
		c.Start(rig.Config{Runner: config.Runner, Table: `memory_limit = "64Mi"`})
		job := c.Script("true").AwaitLine("checking")
		pod := c.podOf(job).Name
		c.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod/"+pod)
		_, _ = c.tryKubectl("", "exec", pod, "-c", "build", "--", "sh", "-c", "echo 1000 >/proc/1/oom_score_adj; echo 0 >/proc/self/oom_score_adj; tail /dev/zero")
		job.Expect(rig.Want{State: gitlab.Failed, Once: []string{"the build container ran out of memory"}})
	})
}
