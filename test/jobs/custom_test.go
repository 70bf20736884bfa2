package jobs_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// driverRig has a driver that records its calls in a file for each job, and whose programs first run the job's variable ON_<call>.
type driverRig struct {
	*rig.Rig
	manager *rig.Manager
}

// onCall is the start of each of that driver's programs, for a call's name.
const onCall = `call=%s; echo "$call" >>"$HOME/calls-$CUSTOM_ENV_CI_JOB_ID"; hook=CUSTOM_ENV_ON_$call; eval "${!hook}"
`

func newDriverRig(t *testing.T, config rig.Config) driverRig {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{LongPoll: 5 * time.Second})
	local := r.LocalDriver()
	r.UseDriver(rig.Driver{
		Config:  fmt.Sprintf(onCall, "config") + local.Config,
		Prepare: fmt.Sprintf(onCall, "prepare"),
		Run:     fmt.Sprintf(onCall, "$2") + local.Run,
		Cleanup: fmt.Sprintf(onCall, "cleanup"),
	})
	return driverRig{r, r.Start(config)}
}

// hooks returns a job whose driver runs those commands, given as a call's name and its commands in turn.
func hooks(pairs ...string) gitlabsim.Spec {
	spec := gitlabsim.Spec{Script: []string{"echo script-ran"}}
	for pair := range slices.Chunk(pairs, 2) {
		spec.Variables = append(spec.Variables, gitlab.Variable{Key: "ON_" + pair[0], Value: pair[1], Raw: true})
	}
	return spec
}

func (r driverRig) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(r.Dir, name))
	return strings.TrimSpace(string(text))
}

func (r driverRig) calls(job rig.Job) []string {
	return strings.Fields(r.read(fmt.Sprint("calls-", job.ID())))
}

// expectCalls waits until the job has been removed, and checks all calls of the driver.
func (r driverRig) expectCalls(job rig.Job, want string) {
	r.T.Helper()
	rig.Eventually(r.T, "the job's record to go", func() bool {
		records, _ := filepath.Glob(filepath.Join(r.Dir, "state", "jobs", "*", fmt.Sprint(job.ID())))
		return len(records) == 0
	})
	if diff := cmp.Diff(strings.Fields(want), r.calls(job)); diff != "" {
		r.T.Errorf("the driver's calls (-want +got):\n%s", diff)
	}
}

func (r driverRig) kill(pidFile string) {
	r.T.Helper()
	rig.Eventually(r.T, pidFile, func() bool { return r.read(pidFile) != "" })
	pid, err := strconv.Atoi(r.read(pidFile))
	if err == nil {
		err = syscall.Kill(pid, syscall.SIGKILL)
	}
	if err != nil {
		r.T.Fatal(err)
	}
}

const plainCalls = "config prepare prepare_script get_sources build_script cleanup_file_variables cleanup"

// The lists of calls are those of gitlab-runner 19.4 for the same jobs.
func TestADriverGetsGitLabRunnersStages(t *testing.T) {
	r := newDriverRig(t, rig.Config{})
	spec := gitlabsim.Spec{
		Script: []string{"touch result"}, AfterScript: []string{"true"},
		Cache:     []gitlab.Cache{{Key: "key", Paths: []string{"result"}, When: gitlab.Always}},
		Artifacts: []gitlab.Artifact{{Paths: []string{"result"}, When: gitlab.Always}},
	}
	first := r.Enqueue(spec)
	first.Expect(rig.Want{Lacks: []string{"WARNING", "berth-reply"}})
	r.expectCalls(first, `config prepare prepare_script get_sources restore_cache build_script after_script
		archive_cache upload_artifacts_on_success cleanup_file_variables cleanup`)

	spec.Script = []string{"test -e result", "exit 42"}
	spec.Needs = []*gitlabsim.Job{first.Job}
	second := r.Enqueue(spec)
	second.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 42})
	r.expectCalls(second, `config prepare prepare_script get_sources restore_cache download_artifacts build_script after_script
		archive_cache_on_failure upload_artifacts_on_failure cleanup_file_variables cleanup`)
}

func TestADriverIsToldOfItsJobAndNamesItsSettings(t *testing.T) {
	r := newDriverRig(t, rig.Config{})
	spec := hooks(
		"config", `echo "before=[$CUSTOM_ENV_CI_PROJECT_DIR]" >&2
			echo '{"builds_dir": "'$HOME'/my builds", "cache_dir": "/c", "hostname": "$(far)", "shell": "sh", "later_key": 1,
			"job_env": {"VM": "seven"}, "driver": {"name": "test", "version": "v1"}}'; exit`,
		"prepare", `echo "told $VM, $CUSTOM_ENV_CI_JOB_IMAGE, $CUSTOM_ENV_FILE, $CUSTOM_ENV_SECRET, ${CUSTOM_ENV_CI_PROJECT_DIR#$HOME}"
			echo "$CUSTOM_ENV_CI_JOB_SERVICES"; test "$TMPDIR" -ef . && cp "$JOB_RESPONSE_FILE" "$HOME/response"`,
		"build_script", `head -n 1 "$1"`,
		"cleanup", `echo "$TMPDIR" >"$HOME/tmpdir"; echo "left $VM $CUSTOM_ENV_CI_JOB_STATUS $CUSTOM_ENV_SECRET" >&2; exit 3`)

	spec.Variables = append(spec.Variables,
		gitlab.Variable{Key: "FILE", Value: "content", File: true}, gitlab.Variable{Key: "SECRET", Value: "correct-horse", Masked: true})
	var project string
	spec.Edit = func(payload *gitlab.Payload) {
		project = payload.JobInfo.ProjectFullPath
		payload.Image.Name = "debian"
		payload.Services = []gitlab.Image{{Name: "redis", Alias: "a,b", Variables: []gitlab.Variable{{Key: "K", Value: "of $CI_JOB_NAME"}}}}
	}
	job := r.Enqueue(spec)
	got := job.Expect(rig.Want{Once: []string{" via $(far)...", "cleanup_exec failed: exit status 3"}, Lacks: []string{"not started"}})
	for _, line := range []string{
		"before=[]", "Using the driver test v1", "told seven, debian, content, [MASKED], /my builds/" + project, "#!/usr/bin/env sh",
		`[{"name":"redis","alias":"a","entrypoint":null,"command":null,"variables":{"K":"of job"}}]`,
	} {
		if !slices.Contains(got.Lines(), line) {
			t.Errorf("there is no line %q in:\n%s", line, got.Text())
		}
	}
	r.expectCalls(job, plainCalls)
	r.manager.WaitLog("left seven success [MASKED]")
	var response gitlab.Payload
	if err := json.Unmarshal([]byte(r.read("response")), &response); err != nil || response.ID != job.ID() {
		t.Errorf("JOB_RESPONSE_FILE has job %d: %v", response.ID, err)
	}
	if _, err := os.Stat(r.read("tmpdir")); err == nil {
		t.Error("the driver's temporary folder is still there")
	}
}

func TestADriversFailures(t *testing.T) {
	r := newDriverRig(t, rig.Config{
		Concurrent: 16,
		Table:      "prepare_exec_timeout = 3\ngraceful_kill_timeout = 1",
		Tail:       "[runners.custom_build_dir]\nenabled = true",
	})
	failed := func(reason gitlab.FailureReason, exitCode int, text string) rig.Want {
		return rig.Want{State: gitlab.Failed, Reason: reason, ExitCode: exitCode, Once: []string{text}}
	}
	const once = `[ -e "$HOME/once-$CUSTOM_ENV_CI_JOB_ID" ] || { touch "$HOME/once-$CUSTOM_ENV_CI_JOB_ID"; %s; }`
	const withoutAgent = `sed -i "s|for berth_candidate in \('[^']*'\).*;|for berth_candidate in \1;|" "$1"`
	twoAttempts := hooks("get_sources", fmt.Sprintf(once, "exit 2"))
	twoAttempts.Variables = append(twoAttempts.Variables, gitlab.Variable{Key: "GET_SOURCES_ATTEMPTS", Value: "2"})
	relative := hooks("config", `echo '{"builds_dir": "builds", "cache_dir": "cache"}'; exit`)
	relative.Script = []string{`cat "$TMPDIR/builds/$CI_PROJECT_PATH/README.md"`}
	escaping := hooks()
	escaping.Variables = []gitlab.Variable{{Key: "GIT_CLONE_PATH", Value: r.Dir + "/builds/../outside"}}
	cases := []struct {
		name  string
		spec  gitlabsim.Spec
		want  rig.Want
		calls string
	}{
		{
			"a system failure in prepare is tried three times", hooks("prepare", "exit $SYSTEM_FAILURE_EXIT_CODE"),
			failed(gitlab.SystemFailure, 0, "(system failure): prepare_exec failed: it reported"), strings.Repeat("config prepare cleanup ", 3),
		},
		{
			"a prepare that ignores SIGTERM is killed at its timeout", hooks("prepare", fmt.Sprintf(once, "trap '' TERM; sleep 600")),
			rig.Want{Once: []string{"(prepare_exec_timeout). Attempt 2 of 3"}}, "config prepare cleanup " + plainCalls,
		},
		{
			"output of config that is not JSON is named", hooks("config", fmt.Sprintf(once, "echo hello")),
			rig.Want{Once: []string{"config_exec must print only JSON"}}, "config cleanup " + plainCalls,
		},
		{
			"a build failure in prepare is final", hooks("prepare", "exit $BUILD_FAILURE_EXIT_CODE"),
			failed(gitlab.ScriptFailure, 1, "prepare_exec failed with exit code 1"), "config prepare cleanup",
		},
		{
			"relative folders are taken from where the script starts", relative,
			rig.Want{Lines: []string{"hello"}, Lacks: []string{"WARNING"}}, plainCalls,
		},
		{
			"GIT_CLONE_PATH cannot leave the driver's builds folder", escaping,
			failed(gitlab.ConfigurationError, 0, "is not inside the builds folder"), "config cleanup",
		},
		{
			"a job needs a builds folder", hooks("config", "exit"),
			failed(gitlab.ConfigurationError, 0, "needs builds_dir"), "config cleanup",
		},
		{
			"an unknown exit code is a system failure", hooks("build_script", "exit 9"),
			failed(gitlab.SystemFailure, 0, "in the stage build_script: it ended with exit code 9"), plainCalls,
		},
		{
			"a system failure in get_sources has its attempts", twoAttempts,
			rig.Want{Lines: []string{"script-ran"}}, strings.Replace(plainCalls, "get_sources", "get_sources get_sources", 1),
		},
		{
			"a driver may skip stages", hooks("prepare_script", "exit", "get_sources", `mkdir -p "$CUSTOM_ENV_CI_PROJECT_DIR"; exit`, "cleanup_file_variables", "exit"),
			rig.Want{Lines: []string{"script-ran"}, Lacks: []string{"WARNING"}}, plainCalls,
		},
		{
			"an environment with no agent is sent one", hooks("prepare_script", withoutAgent, "get_sources", withoutAgent, "cleanup_file_variables", withoutAgent),
			rig.Want{Lines: []string{"script-ran"}, Lacks: []string{"WARNING"}}, plainCalls,
		},
		{
			"an environment that cannot be sent one is told what to install",
			hooks("get_sources", withoutAgent+`; uname() { echo Plan9 x86_64; }; export -f uname`),
			failed(gitlab.ConfigurationError, 0, "for plan9/amd64 on its PATH"), "config prepare prepare_script get_sources cleanup",
		},
		{
			"a stage with no agent does not pass for done if the driver keeps its output",
			hooks("prepare_script", "exec >/dev/null", "get_sources", withoutAgent+"; exec >/dev/null"),
			failed(gitlab.ScriptFailure, 1, "on the PATH of the driver's environment"),
			"config prepare prepare_script get_sources cleanup_file_variables cleanup",
		},
		{
			"a driver that takes no large script is told what to install",
			hooks("prepare_script", withoutAgent, "get_sources", `bash -c "$(cat "$1")"; exit`, "cleanup_file_variables", "exit"),
			failed(gitlab.SystemFailure, 0, "If that is too much for the driver"),
			"config prepare prepare_script get_sources cleanup_file_variables cleanup",
		},
		{
			"an environment that cannot unpack the agent is told what to install",
			hooks("prepare_script", withoutAgent, "get_sources", withoutAgent+`; gzip() { false; }; export -f gzip`),
			failed(gitlab.ConfigurationError, 0, "That takes base64, gzip"), "config prepare prepare_script get_sources cleanup",
		},
	}
	var queued []rig.Job
	for _, c := range cases {
		queued = append(queued, r.Enqueue(c.spec))
	}
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			queued[i].With(t).Expect(c.want)
			driverRig{Rig: r.With(t)}.expectCalls(queued[i], c.calls)
		})
	}
}

func TestADriversJobOutlivesItsManager(t *testing.T) {
	r := newDriverRig(t, rig.Config{})
	const wait = `echo waiting; until [ -e "$HOME/go" ]; do sleep 0.05; done`
	inPrepare := r.Enqueue(hooks("prepare", wait)).AwaitLine("waiting")
	inScript := r.Enqueue(hooks("build_script", wait)).AwaitLine("waiting")
	r.manager.Kill()
	if err := os.WriteFile(filepath.Join(r.Dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, job := range []rig.Job{inPrepare, inScript} {
		job.Expect(rig.Want{Lines: []string{"script-ran"}})
		if !slices.Contains(r.calls(job), "cleanup") {
			t.Error("the cleanup has waited for a manager")
		}
	}
	r.Start(rig.Config{})
	r.expectCalls(inPrepare, plainCalls)
	r.expectCalls(inScript, plainCalls)
}

func TestCleanupRunsOnceWhoeverIsKilled(t *testing.T) {
	r := newDriverRig(t, rig.Config{})
	inScript := r.Enqueue(hooks("build_script", `echo $PPID >"$HOME/first"; sleep 600`))
	inCleanup := r.Enqueue(hooks("cleanup", `echo $PPID >"$HOME/second"
		until [ -e "$HOME/go" ]; do sleep 0.05; done; test -s "$JOB_RESPONSE_FILE" && echo cleaned >>"$HOME/calls-$CUSTOM_ENV_CI_JOB_ID"`))
	rig.Eventually(t, "both jobs to get there", func() bool { return r.read("first") != "" && r.read("second") != "" })
	r.manager.Kill()
	r.kill("first")
	r.kill("second")

	r.Start(rig.Config{})
	inScript.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure})
	r.expectCalls(inScript, "config prepare prepare_script get_sources build_script cleanup")
	inCleanup.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure})
	if err := os.WriteFile(filepath.Join(r.Dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r.expectCalls(inCleanup, plainCalls+" cleaned")
}

func TestACancelInPrepareStopsTheDriverAndCleansUp(t *testing.T) {
	r := newDriverRig(t, rig.Config{})
	job := r.Enqueue(hooks("prepare", `trap 'sleep 0.2; echo trapped; exit 2' TERM; echo waiting; while :; do sleep 0.1; done`)).AwaitLine("waiting")
	job.Cancel()
	job.Expect(rig.Want{State: gitlab.Canceled, Lines: []string{"trapped"}, Lacks: []string{"Attempt"}})
	r.expectCalls(job, "config prepare cleanup")
}

func TestCheckAndDrillKnowADriver(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	driver := r.LocalDriver()
	driver.Run = `bash <"$1" || exit "$BUILD_FAILURE_EXIT_CODE"`
	r.UseDriver(driver)
	if output, ok := r.Berth(rig.Config{}, "drill"); !ok {
		t.Errorf("the drill has failed:\n%s", output)
	}
	if output, ok := r.Berth(rig.Config{}, "check", "--live"); !ok || !strings.Contains(output, "the driver's programs are on this machine") {
		t.Errorf("check printed:\n%s", output)
	}
	output, ok := r.Berth(rig.Config{Table: "cleanup_exec = '/no/such/program'"}, "check", "--live")
	if ok || !strings.Contains(output, "runners.custom.cleanup_exec") {
		t.Errorf("check printed:\n%s", output)
	}
}
