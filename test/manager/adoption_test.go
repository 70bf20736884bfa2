package manager

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/rig"
)

var killedAgent = rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"ended without a result"}}

func TestAdoptedJobsKeepTheirSlotsAndSeats(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Manager){
		"after SIGTERM": func(m *rig.Manager) { m.Stop(syscall.SIGTERM) },
		"after SIGKILL": (*rig.Manager).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			config := rig.Config{Concurrent: 2}
			m := b.Start(config)
			first, second := running(b.Rig), running(b.Rig)
			end(m)

			queued := gate(b.Rig, gitlabsim.Spec{})
			awaitTwice(t, b.Start(config), "Job adopted")
			dwell()
			expectPending(t, queued.Job)
			second.finish("ids 1/1")
			queued.finish("ids 1/1")
			first.finish("ids 0/0")
			b.awaitNoState()
		})
	}
}

func TestASurvivorAdoptsOnlyOnceTheManagerHasGone(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{})
	left := running(b.Rig)
	survivor := b.Start(rig.Config{})
	if dwell(); strings.Contains(survivor.Log(), "Job adopted") {
		t.Error("a job was taken from a living manager")
	}
	m.Kill()
	survivor.WaitLog("Job adopted")
	must(t, b.agent(left.Job).Kill())
	left.Expect(killedAgent)
	b.awaitNoState()
}

func TestOnlyItsOwnRunnerFailsAJobWhoseAgentDiedUnwatched(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{})
	orphan := running(b.Rig)
	m.Kill()
	must(t, b.agent(orphan.Job).Kill())

	stranger := b.as(b.GitLab.AddRunner())
	stranger.Start(rig.Config{Concurrent: 1})
	stranger.Script("true").Expect(rig.Want{})
	if state := orphan.Snapshot().State; state != gitlab.Running || b.jobDir(orphan.Job) == "" {
		t.Errorf("another runner's manager left the job %s, with the folder %q", state, b.jobDir(orphan.Job))
	}

	b.Start(rig.Config{})
	orphan.Expect(killedAgent)
	b.awaitNoState()
}

func TestAnAgentThatIsToldToStopFailsItsJobWithAdvice(t *testing.T) {
	b := newBench(t)
	b.Start(rig.Config{})
	stopped := running(b.Rig)
	must(t, b.agent(stopped.Job).Signal(syscall.SIGTERM))
	stopped.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"KillMode=process"}})
}

func TestARecordOutlivesManagersUntilGitLabHasTheFinalState(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{})
	dead := running(b.Rig)
	var refused atomic.Int32
	b.intercept(func(w http.ResponseWriter, c call, pass func()) {
		if c.State != gitlab.Failed {
			pass()
			return
		}
		refused.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	})
	must(t, b.agent(dead.Job).Kill())
	rig.Eventually(t, "the report to be repeated", func() bool { return refused.Load() >= 2 })
	m.Signal(syscall.SIGTERM)
	m.WaitLog("Stopping once")
	m.Stop(syscall.SIGTERM)

	b.intercept(nil)
	b.Start(rig.Config{})
	dead.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure})
	b.awaitNoState()
}

func TestTheDeadlineIsEnforcedOnAnAgentThatIsFrozen(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{})
	frozen := running(b.Rig)
	m.Kill()
	agent := b.agent(frozen.Job)
	t.Cleanup(func() { _ = agent.Kill() })
	must(t, agent.Signal(syscall.SIGSTOP))

	// Rather than wait for the deadline, move it.
	path := filepath.Join(b.jobDir(frozen.Job), "record.json")
	data, err := os.ReadFile(path)
	must(t, err)
	record, err := job.DecodeRecord(data)
	must(t, err)
	record.Accepted, record.Deadline = time.Now().Add(-time.Hour), time.Now().Add(-time.Minute)
	data, err = json.Marshal(record)
	must(t, err)
	must(t, os.WriteFile(path, data, 0o600))
	outcome, err := os.Open(filepath.Join(filepath.Dir(path), "outcome"))
	must(t, err)
	defer outcome.Close()

	b.Start(rig.Config{})
	frozen.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ExecutionTimeout, Once: []string{"took longer than the job's timeout"}})
	if err := syscall.Flock(int(outcome.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		t.Errorf("the agent still holds its lock: %v", err)
	}
	b.awaitNoState()
}

// The names and contents here are what release 1 leaves on disk. They must not follow a change to the code.
func TestAFolderOfFormatVersion1IsAdopted(t *testing.T) {
	b := newBench(t)
	left := b.Script("true")
	client, err := gitlab.NewClient(gitlab.Endpoint{URL: b.GitLab.URL()})
	must(t, err)
	_, err = client.RequestJob(gitlab.Identity{Token: b.Runner.Token}, "")
	must(t, err)

	owner := sha256.Sum256(fmt.Appendf(nil, "%s\n%d", b.GitLab.URL(), b.Runner.ID))
	dir := filepath.Join(b.Dir, "state", "jobs", fmt.Sprintf("%x", owner[:5]), strconv.FormatInt(left.ID(), 10))
	must(t, os.MkdirAll(dir, 0o700))
	for name, text := range map[string]string{
		"record.json": fmt.Sprintf(`{"version":1,"id":%d,"token":%q,"url":%q,"project":"drill/app",
			"seat":{"project_id":1,"number":0,"in_project":0},"accepted":"2026-01-01T00:00:00Z","deadline":"2126-01-01T00:00:00Z",
			"masks":["hunter2-hunter2"],"token_prefixes":["glpat-"],"timestamps":true,"failure_reasons":["runner_configuration_error"]}`,
			left.ID(), left.Token(), b.GitLab.URL()),
		"outcome": `{"reported":false,"failure":{"reason":"runner_configuration_error","exit_code":7,"message":"hunter2-hunter2 was refused"}}`,
		"stderr":  "",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	// The test stands in for the agent, which holds this lock while it runs.
	outcome, err := os.Open(filepath.Join(dir, "outcome"))
	must(t, err)
	must(t, syscall.Flock(int(outcome.Fd()), syscall.LOCK_EX))

	b.Start(rig.Config{}).WaitLog("Job adopted")
	b.Script("echo ids $CI_CONCURRENT_ID").Expect(rig.Want{Lines: []string{"ids 1"}})
	if state := left.Snapshot().State; state != gitlab.Running {
		t.Errorf("the job is %s while its agent lives", state)
	}
	must(t, outcome.Close())
	left.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ConfigurationError, ExitCode: 7, Once: []string{"[MASKED] was refused"}})
	b.awaitNoState()
}
