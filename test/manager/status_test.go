package manager

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
	"github.com/berth-ci/berth/test/rig"
)

var listening = []string{"--listen-address", "127.0.0.1:0"}

// sum adds up the series whose line matches.
func sum(metrics, pattern string) (total float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+`.* (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		value, _ := strconv.ParseFloat(match[1], 64)
		total += value
	}
	return total
}

func TestAJobIsCountedOnceThroughARollout(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	config := rig.Config{Global: "check_interval = 1", Runner: "limit = 3"}
	old := r.Start(config, listening...)
	r.Script("exit 3").Expect(rig.Want{State: gitlab.Failed})
	gate := filepath.Join(r.Dir, "gate")
	job := r.Enqueue(gitlabsim.Spec{Name: "a\x1b[2Jb", Script: []string{"echo waiting", fmt.Sprintf("until [ -e %s ]; do sleep 0.1; done", gate)}}).AwaitLine("waiting")
	next := r.Start(config, listening...)

	for pattern, want := range map[string]float64{
		`gitlab_runner_jobs\{.*state="running"`: 1, `gitlab_runner_jobs\{`: 1, `gitlab_runner_jobs_total`: 2, `gitlab_runner_concurrent`: 8, `gitlab_runner_limit`: 6,
		`gitlab_runner_failed_jobs_total\{failure_reason="script_failure"`: 1, `berth_job_failures_total\{cause="script"`: 1,
		`gitlab_runner_job_duration_seconds_count`: 1, `gitlab_runner_job_queue_duration_seconds_count`: 2, `gitlab_runner_version_info`: 2,
		`gitlab_runner_api_request_statuses_total\{endpoint="request_job",method="post".*status="201"`: 2,
		`berth_job_stage_seconds_count.*stage="step_script"`:                                           1, `berth_job_start_seconds_count.*phase="start"`: 2,
	} {
		rig.Eventually(t, fmt.Sprint(pattern, " to be ", want), func() bool { return sum(old.Metrics()+next.Metrics(), pattern) == want })
	}
	table, err := r.Command("status", "--jobs", old.URL(), strings.TrimPrefix(next.URL(), "http://")).Output()
	for _, text := range []string{"BUSY: 1 of 8 jobs (concurrent), managers: 2", "taking jobs", "failures by cause: script 1", "a [2Jb", fmt.Sprint("/-/jobs/", job.ID())} {
		if err != nil || !strings.Contains(string(table), text) {
			t.Errorf("want %q, and no error (%v), in:\n%s", text, err, table)
		}
	}

	gone := old.URL()
	old.Stop(syscall.SIGTERM)
	rig.Eventually(t, "the next manager to count the job", func() bool { return sum(next.Metrics(), `gitlab_runner_jobs\{`) == 1 })
	output, err := r.Command("status", "--format", "json", gone, next.URL()).Output()
	var report status.Report
	if json.Unmarshal(output, &report) != nil || report.JobCount() != 1 || err == nil {
		t.Errorf("with one manager gone, the error is %v and the output is %s", err, output)
	}
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	job.Expect(rig.Want{Once: []string{"Time and resources"}, Lacks: []string{"memory"}})
	rig.Eventually(t, "the adopted job's stages", func() bool { return sum(next.Metrics(), `berth_job_stage_seconds_count.*stage="step_script"`) == 1 })
	if got := sum(next.Metrics(), `gitlab_runner_jobs(_total)?\{`); got != 0 {
		t.Errorf("the next manager counts %v jobs as running or accepted", got)
	}
}

func TestHealthMeansWhatItSays(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	manager := r.Start(rig.Config{Global: "check_interval = 1"}, listening...)
	await := func(path string, code int, text string) {
		t.Helper()
		rig.Eventually(t, fmt.Sprint(path, " to answer ", code, " ", text), func() bool {
			got, body := manager.Get(path)
			return got == code && strings.Contains(body, text)
		})
	}
	await("/health/ready", http.StatusOK, "ready")
	await("/debug/pprof/", http.StatusNotFound, "")
	r.GitLab.Close()
	await("/health/ready", http.StatusServiceUnavailable, "rig: ")
	await("/health/live", http.StatusOK, "running")

	r = rig.New(t, gitlabsim.Options{})
	manager = r.Start(rig.Config{}, append(listening, "--profiling")...)
	await("/debug/pprof/goroutine?debug=1", http.StatusOK, "goroutine profile")
}

// statusOf returns the table with single spaces between its columns, and the exit status.
func statusOf(r *rig.Rig, args ...string) (string, int) {
	cmd := r.Command(append([]string{"status", "--jobs"}, args...)...)
	output, _ := cmd.CombinedOutput()
	return strings.Join(strings.Fields(string(output)), " "), cmd.ProcessState.ExitCode()
}

func awaitStatus(r *rig.Rig, wantExit int, pattern string, args ...string) {
	r.T.Helper()
	var last string
	defer func() {
		if r.T.Failed() {
			r.T.Log(last)
		}
	}()
	rig.Eventually(r.T, fmt.Sprintf("status to exit %d and match %q", wantExit, pattern), func() bool {
		var exit int
		last, exit = statusOf(r, args...)
		return exit == wantExit && regexp.MustCompile(pattern).MatchString(last)
	})
}

func TestStatusFailsWhileSomethingNeedsAttention(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	config := rig.Config{Global: "check_interval = 1"}
	manager := r.Start(config, listening...)
	awaitStatus(r, 0, "^IDLE", manager.URL())
	manager.Rewrite("concurrent = 'many'")
	awaitStatus(r, 1, "^DEGRADED.*config.toml:1: concurrent", manager.URL())
	manager.Rewrite(r.TOML(config))
	r.GitLab.Close()
	awaitStatus(r, 1, "^BROKEN.*berth: broken: .*connection refused", manager.URL())
	awaitStatus(r, 1, `"verdict":"broken"`, "--format", "json", manager.URL())
}

func TestStatusAsksTheManagerOfItsConfig(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	manager := r.Start(rig.Config{}, listening...)
	address := strings.TrimPrefix(manager.URL(), "http://")
	manager.Rewrite(r.TOML(rig.Config{Global: fmt.Sprintf("listen_address = %q", address)}))
	awaitStatus(r, 0, "^IDLE.*"+address, "--config", manager.ConfigFile)
}

func TestAJobStaysInSightWhenItsCellIsPausedOrRemoved(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	const old, next = "[[runners.cells]]\nname = 'old'\n", "[[runners.cells]]\nname = 'next'\n"
	first := r.Start(rig.Config{Tail: old + next}, listening...)
	gate := filepath.Join(r.Dir, "gate")
	job := r.Script("echo waiting", fmt.Sprintf("until [ -e %s ]; do sleep 0.1; done", gate)).AwaitLine("waiting")
	defer func() {
		_ = os.WriteFile(gate, nil, 0o600)
		job.Expect(rig.Want{})
	}()

	paused := rig.Config{Tail: old + "paused = true\n" + next}
	const pausedRow = `rig old shell 1 0 \S+ paused: the config says so`
	first.Rewrite(r.TOML(paused))
	awaitStatus(r, 0, pausedRow, first.URL())
	first.Stop(syscall.SIGTERM)
	second := r.Start(paused, listening...)
	awaitStatus(r, 0, pausedRow, second.URL())

	second.Rewrite(r.TOML(rig.Config{Tail: next}))
	awaitStatus(r, 0, `rig old - 1 0 \S+ paused: it is no longer in the config`, second.URL())
	host, _ := os.Hostname()
	awaitStatus(r, 0, fmt.Sprintf(`%d drill/app test job - running \d+ s %s rig old`, job.ID(), regexp.QuoteMeta(host)), second.URL())
}
