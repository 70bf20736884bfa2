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
