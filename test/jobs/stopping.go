package jobs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var stoppingCases = []jobCase{
	{"the job timeout stops everything", everywhere, jobTimeout},
	{"the script timeout leaves time for after_script and artifacts", everywhere, scriptTimeout},
	{"a graceful cancel runs traps and after_script", everywhere, gracefulCancel},
	{"a hard cancel stops a silent script and its children", everywhere, hardCancel},
	{"a background process neither holds the job open nor spoils its log", withBackground, background},
	{"a killed agent takes its processes and its secrets with it", withoutDriver, killedAgent},
	{"a timeout in after_script ends what the script left running", withoutDriver, timeoutInAfterScript},
}

// noCheckout is for cases that need no repository.
func noCheckout(pairs ...string) []gitlab.Variable {
	return vars(append(pairs, "GIT_STRATEGY", "empty")...)
}

// timedOut runs a job until its limit strikes after the line "started". On a busy machine that takes a longer limit.
func timedOut(r *rig.Rig, spec func(limit time.Duration) gitlabsim.Spec) rig.Job {
	r.T.Helper()
	for limit := 2 * time.Second; ; limit *= 3 {
		job := r.Enqueue(spec(limit))
		got := job.Expect(rig.Want{State: gitlab.Failed})
		if r.T.Failed() || limit > time.Minute || slices.Contains(got.Lines(), "started") {
			job.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ExecutionTimeout})
			return job
		}
	}
}

func jobTimeout(t *testing.T, r *rig.Rig) {
	got := timedOut(r, func(limit time.Duration) gitlabsim.Spec {
		return gitlabsim.Spec{
			Timeout: limit, Variables: noCheckout(),
			Script: []string{"touch result", "echo started", "sleep 600"}, AfterScript: []string{"echo after"},
			Artifacts: []gitlab.Artifact{{Paths: []string{"result"}, When: gitlab.Always}},
		}
	}).Expect(rig.Want{
		State: gitlab.Failed, Lines: []string{"started"},
		Once: []string{"execution took longer than the job's timeout of"}, Lacks: []string{"after_script"},
	})
	if len(got.Artifacts) > 0 {
		t.Error("artifacts were uploaded after the job's timeout")
	}
}

func scriptTimeout(t *testing.T, r *rig.Rig) {
	got := timedOut(r, func(limit time.Duration) gitlabsim.Spec {
		return gitlabsim.Spec{
			Variables:   noCheckout("RUNNER_SCRIPT_TIMEOUT", limit.String()),
			Script:      []string{"trap 'exit 0' TERM", "echo started", "sleep 600"},
			AfterScript: []string{"echo $CI_JOB_STATUS > status"},
			Artifacts:   []gitlab.Artifact{{Paths: []string{"status"}, When: gitlab.OnFailure}},
		}
	}).Expect(rig.Want{State: gitlab.Failed, Lines: []string{"started"}, Once: []string{"(RUNNER_SCRIPT_TIMEOUT)"}, Lacks: []string{"post-build"}})
	expectArchive(t, got, map[string]string{"status": "timedout\n"})
}

func gracefulCancel(t *testing.T, r *rig.Rig) {
	job := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(),
		Script: []string{
			"trap 'echo parent-trapped; exit 0' TERM",
			// The child outlives its parent, and is still waited for.
			`sh -c 'trap "sleep 0.3; echo child-trapped; exit" TERM; echo ready; while :; do sleep 1; done' &`,
			"wait", "echo unreachable",
		},
		AfterScript: []string{"echo status=$CI_JOB_STATUS | tee status"},
		Artifacts:   []gitlab.Artifact{{Paths: []string{"status"}, When: gitlab.Always}},
	}).AwaitLine("ready")
	job.Cancel()
	got := job.Expect(rig.Want{State: gitlab.Canceled, Lines: []string{"parent-trapped"}, Lacks: []string{"unreachable", "Job succeeded"}})
	expectOrder(t, got, "child-trapped", "status=canceled", "ERROR: Job failed: canceled")
	expectArchive(t, got, map[string]string{"status": "status=canceled\n"})
}

// hardCancel can see only on the host what happens after GitLab has stopped listening. Elsewhere, it is for
// the caller to check that nothing is left.
func hardCancel(t *testing.T, r *rig.Rig) {
	job := r.Enqueue(gitlabsim.Spec{
		Project: addProject(r, "jobs/aborted", map[string]string{"file": ""}),
		Script: []string{
			"trap 'touch trapped; exit' TERM", "sleep 600 &",
			"echo child=$!; echo agent=$PPID; echo dir=$PWD; echo ready; wait",
		},
		AfterScript: []string{"touch after"},
	}).AwaitLine("ready")
	job.Abort()
	got := job.Expect(rig.Want{State: gitlab.Canceled})
	if !onHost(r) {
		return
	}
	awaitDeath(t, printedPID(t, got, "child="))
	awaitDeath(t, printedPID(t, got, "agent="))
	dir := printed(t, got, "dir=")
	for path, want := range map[string]bool{filepath.Join(dir, "trapped"): true, filepath.Join(dir, "after"): false, dir + ".tmp": false} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s exists: %t, want %t", path, !want, want)
		}
	}
}

func background(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(),
		Script: []string{
			// It ends when its output is closed, or with its container.
			"(until [ -e go ]; do sleep 0.05; done; echo still-here; touch seen; while echo tick; do sleep 0.01; done) &",
		},
		AfterScript: []string{"touch go; until [ -e seen ]; do sleep 0.05; done"},
	}).Expect(rig.Want{Lines: []string{"still-here"}})
	if !strings.HasSuffix(got.Text(), "Job succeeded\n") || !rig.HasItsChecksum(got) {
		t.Errorf("the log (checksum: %s) does not end with the verdict:\n%s", got.Checksum, got.Text())
	}
}

func killedAgent(t *testing.T, r *rig.Rig) {
	job := r.Enqueue(gitlabsim.Spec{
		Project:     addProject(r, "jobs/killed", map[string]string{"file": ""}),
		Variables:   []gitlab.Variable{{Key: "KEY_FILE", Value: "a secret in a file", File: true}},
		Script:      []string{"sleep 600 >/dev/null 2>&1 &", "echo background=$!"},
		AfterScript: []string{"trap '' TERM", "sleep 600 &", "echo child=$!; echo agent=$PPID; echo dir=$PWD; echo ready; wait"},
	}).AwaitLine("ready")
	must(t, syscall.Kill(printedPID(t, job.Snapshot(), "agent="), syscall.SIGKILL))
	got := job.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"the job's agent ended without a result"}})
	awaitDeath(t, printedPID(t, got, "child="))
	awaitDeath(t, printedPID(t, got, "background="))
	rig.Eventually(t, "the file variables and git's token to go", func() bool {
		_, err := os.Stat(printed(t, got, "dir=") + ".tmp")
		return err != nil
	})
}

func timeoutInAfterScript(t *testing.T, r *rig.Rig) {
	got := timedOut(r, func(limit time.Duration) gitlabsim.Spec {
		return gitlabsim.Spec{
			Timeout: limit, Variables: noCheckout(),
			Script:      []string{"sleep 600 >/dev/null 2>&1 &", "echo background=$!"},
			AfterScript: []string{"echo started", "sleep 600"},
		}
	}).Snapshot()
	awaitDeath(t, printedPID(t, got, "background="))
}
