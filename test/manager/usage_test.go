package manager

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// awaitWhy waits until `berth why` succeeds with each text.
func awaitWhy(r *rig.Rig, args []string, texts ...string) {
	r.T.Helper()
	var output string
	defer func() {
		if r.T.Failed() {
			r.T.Log(output)
		}
	}()
	rig.Eventually(r.T, fmt.Sprintf("berth why to say %q", texts), func() bool {
		printed, err := r.Command(append([]string{"why"}, args...)...).CombinedOutput()
		output = string(printed)
		for _, text := range texts {
			if !strings.Contains(output, text) {
				return false
			}
		}
		return err == nil
	})
}

func TestWhyFollowsAJobFromGitLabsQueueToItsEnd(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	config := rig.Config{Global: "check_interval = 1", Runner: "limit = 1"}
	first := r.Start(config, listening...)
	awaitWhy(r, []string{"999999", first.URL()}, "No manager that answered knows job 999999", "Runner rig is asking", "every tag")

	gate := filepath.Join(r.Dir, "gate")
	held := r.Script("echo waiting", fmt.Sprintf("until [ -e %s ]; do sleep 0.1; done", gate)).AwaitLine("waiting")
	const secret = "hunter2hunter2"
	pending := r.Enqueue(gitlabsim.Spec{
		Name:      "deploy " + secret,
		Script:    []string{"exit 3"},
		Variables: []gitlab.Variable{{Key: "PASSWORD", Value: secret, Masked: true}},
	})
	heldID, pendingID := fmt.Sprint(held.ID()), fmt.Sprint(pending.ID())
	pendingURL := r.GitLab.URL() + "/drill/app/-/jobs/" + pendingID
	awaitWhy(r, []string{heldID, first.URL()}, "(job, in drill/app) is running", "Accepted from GitLab", "Placed", "Seen running")
	awaitWhy(r, []string{pendingURL, first.URL()}, "Runner rig is not asking", "the runner's limit = 1 is reached")

	first.Stop(syscall.SIGTERM)
	second := r.Start(config, listening...)
	awaitWhy(r, []string{heldID, second.URL()}, "is running", "Adopted from another manager")
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	awaitWhy(r, []string{heldID, second.URL()}, "succeeded", "was not measured", "step_script")
	awaitWhy(r, []string{pendingURL, second.URL()}, "(deploy [MASKED], in drill/app) failed", "Its script", "The exit code was 3.", pendingURL)
	awaitWhy(r, []string{"--format", "json", pendingID, second.URL()}, `"cause":"script"`)

	_, served := second.Get("/status.json?job=" + pendingID)
	for _, private := range []string{secret, pending.Token(), r.Runner.Token, "exit code 3", "exit status 3"} {
		if strings.Contains(served, private) {
			t.Errorf("%q is in %s", private, served)
		}
	}
}

func TestWhyNamesWhatIsWrongWithItsArguments(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	for args, want := range map[string]string{
		"why":      "name a job by its id or its URL",
		"why unit": "a job is named by its id",
		"why https://gitlab.example.com/a/b/-/pipelines/12": "not a job's",
		"why 12 " + r.GitLab.URL():                          "no manager answers",
		"why 12 --format csv":                               "--format must be",
		"status --watch --format csv":                       "--watch does not go with",
	} {
		if output, err := r.Command(strings.Fields(args)...).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("berth %s: want a failure with %q, got %v and %s", args, want, err, output)
		}
	}
}

func TestUseByProjectIsMergedOverManagers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	config := rig.Config{Global: "check_interval = 1", Tail: "[runners.monitoring]\nproject_metrics = 1\n"}
	first := r.Start(config, listening...)
	r.Script("true").Expect(rig.Want{})
	first.WaitLog("Job succeeded")
	likeADate, err := r.GitLab.AddProject("2024/01", map[string]string{"README.md": "hello"})
	if err != nil {
		t.Fatal(err)
	}
	r.Enqueue(gitlabsim.Spec{Project: likeADate, Script: []string{"true"}}).Expect(rig.Want{})
	rig.Eventually(t, "one project's series, and the others'", func() bool {
		metrics := first.Metrics()
		return sum(metrics, `berth_project_jobs_total\{project="drill/app"`) == 1 && sum(metrics, `berth_project_jobs_total\{project="\(other\)"`) == 1
	})

	first.Rewrite(r.TOML(rig.Config{Tail: "[[runners.cells]]\nname = 'a'\npaused = true\n"}))
	awaitStatus(r, 0, "^PAUSED", first.URL())
	second := r.Start(rig.Config{Global: "check_interval = 1"}, listening...)
	r.Script("true").Expect(rig.Want{})
	awaitStatus(r, 0, `Use by project, for jobs that ended since .* drill/app 2 0 \S+ - - - - - -`, first.URL(), second.URL())
	if metrics := second.Metrics(); strings.Contains(metrics, "berth_project_") {
		t.Errorf("a manager has metrics by project that it was not asked for:\n%s", metrics)
	}

	jobsIn := func(file string) map[string]string {
		rows, err := csv.NewReader(strings.NewReader(file)).ReadAll()
		if err != nil {
			t.Fatalf("%v in %q", err, file)
		}
		jobs := map[string]string{}
		for _, row := range rows[1:] {
			jobs[row[0]] = row[2]
		}
		return jobs
	}
	var merged []byte
	rig.Eventually(t, "both managers to answer in time", func() bool {
		merged, err = r.Command("status", "--format", "csv", first.URL(), second.URL()).Output()
		return err == nil
	})
	if got := fmt.Sprint(jobsIn(string(merged))); got != "map['2024/01:1 drill/app:2]" {
		t.Errorf("the merged CSV has %s", got)
	}
	_, own := first.Get("/usage.csv")
	if got := jobsIn(own)["'2024/01"]; got != "1" {
		t.Errorf("the first manager's CSV is %s", own)
	}
}
