//go:build e2e && release

package e2e

import (
	"flag"
	"slices"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// test/suites builds the previous release, and loads its image.
var previousProgram = flag.String("previous", "", "the berth program of the previous release")

const previousAgentImage = "testbed.local/berth-previous:1"

// release is a manager's program, and the agent's image that goes with it.
type release struct {
	program    string
	agentImage string
}

// start starts a manager of this release.
func (r release) start(on *rig.Rig, config rig.Config) *rig.Manager {
	on.T.Helper()
	own := *on
	own.Program = r.program
	own.Env = append(slices.Clone(on.Env), "BERTH_AGENT_IMAGE="+r.agentImage)
	return own.Start(config)
}

// inBothDirections runs a test for an upgrade and for a rollback.
func inBothDirections(t *testing.T, test func(t *testing.T, from, to release)) {
	if *previousProgram == "" {
		t.Fatal("this test needs -previous; run it with `make release-check`")
	}
	t.Parallel()
	previous := release{program: *previousProgram, agentImage: previousAgentImage}
	current := release{program: rig.Program, agentImage: agentImage}
	t.Run("upgrade", func(t *testing.T) {
		t.Parallel()
		test(t, previous, current)
	})
	t.Run("rollback", func(t *testing.T) {
		t.Parallel()
		test(t, current, previous)
	})
}

func TestReleasesAdoptEachOthersJobsOnKubernetes(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to release) {
		c := newCluster(t)
		first := from.start(c.Rig, rig.Config{})
		running, finish := c.gated()
		doomed, _ := c.gated()
		first.Stop(syscall.SIGTERM)

		second := to.start(c.Rig, rig.Config{})
		c.eventually("both adoptions", func() bool { return adopted(second) == 2 })
		finish()
		expectWhole(t, running)
		c.kubectl("delete", "pod", c.podOf(doomed).Name, "--wait=false")
		doomed.Expect(systemFailure("was deleted"))
		c.expectNo("pods,secrets")
	})
}

func TestReleasesBeforeWarmPodsAdoptClaimedOnesAndLeaveIdleOnes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	config := rig.Config{Table: "warm_pods = 2"}
	first := c.Start(config, withMetrics...)
	job := c.startWarm(first, 2, gatedJob)
	finish := c.awaitGate(job)
	awaitWarm(t, first, 2)
	first.Kill()

	older := release{program: *previousProgram, agentImage: previousAgentImage}.start(c.Rig, rig.Config{})
	c.eventually("the adoption", func() bool { return adopted(older) == 1 })
	finish()
	expectText(t, expectWhole(t, job).Text(), warmLine)
	c.expectNo("secrets")
	if idle := c.idlePods(); len(idle) != 2 {
		t.Errorf("%d idle pods are left, want both", len(idle))
	}
	c.Start(rig.Config{})
	c.expectNo("pods")
}

func TestReleasesAdoptEachOthersJobsOnDocker(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to release) {
		e := newEngine(t)
		first := from.start(e.Rig, rig.Config{})
		running := e.held()
		doomed := e.held()
		first.Kill()

		second := to.start(e.Rig, rig.Config{})
		rig.Eventually(t, "both adoptions", func() bool { return adopted(second) == 2 })
		e.release(running)
		e.docker("kill", e.container(doomed, "helper"))
		doomed.Expect(systemFailure("helper container"))
		e.expectNoJobs()
	})
}

func TestReleasesAdoptEachOthersJobsOnTheShell(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to release) {
		r := rig.New(t, gitlabsim.Options{})
		first := from.start(r, rig.Config{})
		// The script kills its agent, so only a manager that has adopted the job can report it.
		doomed := r.Script("echo waiting", `until [ -e "$HOME/go" ]; do sleep 0.1; done`, "kill -9 $PPID").AwaitLine("waiting")
		first.Kill()

		to.start(r, rig.Config{}).WaitLog("Job adopted")
		writeFile(t, r.Dir+"/go", "")
		doomed.Expect(systemFailure("agent"))
	})
}

func TestReleasesAdoptEachOthersMachines(t *testing.T) {
	for _, executor := range []string{"instance", "docker-autoscaler"} {
		t.Run(executor, func(t *testing.T) {
			inBothDirections(t, func(t *testing.T, from, to release) {
				g := newGroup(t, executor)
				command(t, "docker", "save", "-o", g.dir+"/images.tar", agentImage, previousAgentImage, toolsImage, busybox)
				config := g.config("max_use_count = 1\nmax_instances = 1", "")
				first := from.start(g.Rig, config)
				job, finish := g.held()
				id := machineOf(t, job)
				first.Kill()

				to.start(g.Rig, config).WaitLog("Job adopted")
				if g.deleted(id) {
					t.Error("the machine was deleted under its job")
				}
				finish()
				g.expectDeleted(id)
			})
		})
	}
}
