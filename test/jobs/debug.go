package jobs

import (
	"fmt"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const (
	awkwardValue = "it's \"quoted\"\n$(echo run) `echo run` \\ é\n"
	debugSecret  = "hunter2hunter2"
	// leaveTraces is a script whose traces ExpectJobsState looks for.
	leaveTraces = `echo made >by-script; echo "HANDED_ON=by the script" >>"$GITLAB_ENV"`
)

// ToDebug returns a job for ExpectJobsState, which ends with those entries. Of its image it needs only sh.
func ToDebug(image string, entries ...string) gitlabsim.Spec {
	return gitlabsim.Spec{
		Image:  image,
		Script: append([]string{leaveTraces}, entries...),
		Variables: []gitlab.Variable{
			{Key: "AWKWARD", Value: awkwardValue, Raw: true},
			{Key: "SECRET", Value: debugSecret, Masked: true},
			{Key: "KEY_FILE", Value: "first 'line'\n" + debugSecret + "\n", File: true},
		},
	}
}

// ExpectJobsState checks that a shell in a job from ToDebug has its folder and variables, and none of the caller's.
func (d Debugger) ExpectJobsState(j rig.Job, status string) {
	d.T.Helper()
	const script = `show() { while IFS= read -r line; do echo "$line"; done <"$1"; }
[ "$(pwd -P)" = "$CI_PROJECT_DIR" ] && show README.md && show by-script && show "$KEY_FILE"
printf '%s|' "$AWKWARD" "$SECRET" "$HANDED_ON" "$CI_JOB_ID" "$CI_JOB_STATUS" "${CALLERS_OWN-unset}"
`
	d.Expect(j.ID(), script, fmt.Sprintf("hello\nmade\nfirst 'line'\n%[1]s\n%[2]s|%[1]s|by the script|%[3]d|%[4]s|unset|", debugSecret, awkwardValue, j.ID(), status))
}

// WaitingToDebug returns a job from ToDebug that prints "started", and goes on to those entries once its folder has a file named "open".
func WaitingToDebug(entries ...string) gitlabsim.Spec {
	wait := []string{"echo started", "until [ -e open ]; do sleep 0.2; done"}
	return ToDebug("", append(wait, entries...)...)
}

// StartToDebug starts a job from WaitingToDebug, and returns once it waits.
func StartToDebug(r *rig.Rig, entries ...string) rig.Job {
	r.T.Helper()
	return r.Enqueue(WaitingToDebug(entries...)).AwaitLine("started")
}

// Release lets a job from WaitingToDebug go on. The job may end the shell that does so, so its result says nothing.
func (d Debugger) Release(j rig.Job) {
	d.T.Helper()
	d.AwaitShell(j.ID())
	d.Run(j.ID(), ": >open")
}

// DebugRunningJob checks all that `berth debug` promises on every executor, for a job from StartToDebug. It then lets the job succeed.
func (d Debugger) DebugRunningJob(j rig.Job) {
	t := d.T
	t.Helper()
	d.ExpectJobsState(j, "running")

	const word = "two 'words' $SECRET"
	got := d.Run(j.ID(), "input\n", "sh", "-c", `cat; echo "$1" >&2; exit 42`, "sh", word)
	if want := (Result{Stdout: "input\n", Stderr: word + "\n", ExitCode: 42}); got != want {
		t.Errorf("a command: got %+v, want %+v", got, want)
	}
	if got := d.Run(j.ID(), "", "no-such-program"); got.ExitCode != 127 || !strings.Contains(got.Stderr, "no-such-program: command not found") {
		t.Errorf("a missing command: got %+v", got)
	}
	d.ExpectRefusal(j.ID()+1000, fmt.Sprint("no shell can be opened in job ", j.ID()+1000))

	// Each word that is waited for has quotes in it as typed, so that its echo does not count.
	terminal := d.Open(j.ID())
	const awaitSize = `until [ "$(stty size)" = "%d %d" ]; do sleep 0.1; done; echo si''ze "$(stty size)" $SECRET` + "\n"
	terminal.Type(fmt.Sprintf(awaitSize, 30, 100))
	terminal.Await("size 30 100 " + debugSecret)
	terminal.Resize(132, 43)
	terminal.Type(fmt.Sprintf(awaitSize, 43, 132))
	terminal.Await("size 43 132")
	terminal.Type(`sh -c 'trap "echo inter""rupted; exit" INT; echo wai""ting; while :; do sleep 0.1; done'` + "\n")
	terminal.Await("waiting")
	terminal.Type("\x03")
	terminal.Await("interrupted")
	terminal.Type("exit 7\n")
	if code := terminal.Wait(); code != 7 {
		t.Errorf("the shell's exit code is %d, want 7", code)
	}

	last := d.Open(j.ID())
	last.Type(": >open\n")
	j.Expect(rig.Want{Lacks: []string{debugSecret, "berth debug"}})
	if code := last.Wait(); code == 0 {
		t.Error("a shell that was ended with its job has the exit code 0")
	}
	d.AwaitRefusal(j.ID())
}
