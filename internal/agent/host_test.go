package agent

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

// hostJob is a job on this host, with the real shell, git and GitLab client, against a GitLab on loopback.
type hostJob struct {
	*gitlabsim.Job
	t    *testing.T
	plan *job.Plan
	home string
}

func newHostJob(t *testing.T, options gitlabsim.Options, runner config.Runner, spec gitlabsim.Spec) hostJob {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("no_proxy", "127.0.0.1")
	umask := syscall.Umask(0o022) // the agent takes on that of the login profile
	t.Cleanup(func() { syscall.Umask(umask) })

	server, err := gitlabsim.Start(options)
	must(t, err)
	t.Cleanup(server.Close)
	endpoint := gitlab.Endpoint{URL: server.URL()}
	client, err := gitlab.NewClient(endpoint)
	must(t, err)
	defer client.Close()

	registered := server.AddRunner()
	queued := server.Enqueue(registered, spec)
	answer, err := client.RequestJob(gitlab.Identity{Token: registered.Token, SystemID: "s_0123456789ab", Info: gitlab.NewInfo("shell", false)}, "")
	must(t, err)
	plan, err := planner.Build(planner.Input{
		Payload:        answer.Job,
		Record:         job.NewRecord(answer.Job, server.URL(), time.Now()),
		Runner:         &runner,
		GitLab:         endpoint,
		ExecutorInfo:   planner.ExecutorInfo{BuildsDir: t.TempDir()},
		ContactTimeout: time.Minute,
	})
	must(t, err)
	plan.Shell.Login = false // the machine's own profile may be slow
	return hostJob{Job: queued, t: t, plan: plan, home: home}
}

// run passes the plan to the agent as a manager does, and returns what GitLab has afterwards.
func (j hostJob) run() gitlabsim.Snapshot {
	j.t.Helper()
	encoded, err := j.plan.Encode()
	must(j.t, err)
	outcome := run(j.t.Context(), bytes.NewReader(encoded), func(*job.Plan) (backend, error) { return &hostBackend{}, nil })
	if !outcome.Reported {
		j.t.Fatalf("the outcome is %s", outcome.Encode())
	}
	return j.Snapshot()
}

func expectState(t *testing.T, got gitlabsim.Snapshot, state gitlab.State, reason gitlab.FailureReason) {
	t.Helper()
	if got.State != state || got.FailureReason != reason || got.Checksum != gitlabsim.ChecksumMatched {
		t.Errorf("the job is %s (%s), and the log's checksum %s\n%s", got.State, got.FailureReason, got.Checksum, got.Text())
	}
}

func TestAJobOnAHostChecksOutRunsAndUploads(t *testing.T) {
	j := newHostJob(t, gitlabsim.Options{}, config.Runner{}, gitlabsim.Spec{
		Script:      []string{"cat README.md", `echo "$CI_JOB_TOKEN"`, "echo built >out"},
		AfterScript: []string{`echo "status: $CI_JOB_STATUS"`},
		Artifacts:   []gitlab.Artifact{{Untracked: true}},
	})
	got := j.run()

	expectState(t, got, gitlab.Success, "")
	expectText(t, got.Text(), "\nhello\n", "[MASKED]", "\nstatus: success\n", "Job succeeded")
	expectEqual(t, "artifact", map[string]string{"out": "built\n"}, unzip(t, got.Artifacts["archive"]))
	for name, content := range readFiles(t, os.DirFS(filepath.Dir(j.plan.ProjectDir))) {
		if strings.Contains(content, j.Token()) {
			t.Errorf("the job's token is left in %s", name)
		}
	}
}

func TestWhatAHookSetsReachesGitAndTheNextHookButNotTheScript(t *testing.T) {
	runner := config.Runner{
		PreGetSourcesScript:  "export FROM_HOOK=yes; umask 077",
		PostGetSourcesScript: `echo "hook: $FROM_HOOK"`,
	}
	j := newHostJob(t, gitlabsim.Options{}, runner, gitlabsim.Spec{Script: []string{`echo "script: ${FROM_HOOK:-no}"`}})
	got := j.run()

	expectState(t, got, gitlab.Success, "")
	expectText(t, got.Text(), "\nhook: yes\n", "\nscript: no\n")
	info, err := os.Stat(filepath.Join(j.plan.ProjectDir, "README.md"))
	must(t, err)
	expectEqual(t, "mode of a file that git wrote", 0o600, info.Mode().Perm())
}

func TestAHookThatExitsSkipsTheCheckout(t *testing.T) {
	j := newHostJob(t, gitlabsim.Options{}, config.Runner{PreGetSourcesScript: "exit 0"}, gitlabsim.Spec{Script: []string{"test ! -e README.md"}})
	got := j.run()

	expectState(t, got, gitlab.Success, "")
	expectText(t, got.Text(), "Skipping the checkout: pre_get_sources_script has exited")
}

func TestTheLoginProfileAppliesToArtifactPaths(t *testing.T) {
	j := newHostJob(t, gitlabsim.Options{}, config.Runner{Shell: "sh"}, gitlabsim.Spec{
		Variables: []gitlab.Variable{{Key: "GIT_STRATEGY", Value: "none"}},
		Script:    []string{`echo built >"$OUTPUT"`},
		Artifacts: []gitlab.Artifact{{Paths: []string{"$OUTPUT"}}},
	})
	j.plan.Shell.Login = true
	writeFiles(t, j.home, map[string]string{".profile": "export OUTPUT=app\n"})
	got := j.run()

	expectState(t, got, gitlab.Success, "")
	expectEqual(t, "artifact", map[string]string{"app": "built\n"}, unzip(t, got.Artifacts["archive"]))
}

// failGit answers git's first requests with a status.
func failGit(status int, times int32) gitlabsim.Options {
	var requests atomic.Int32
	return gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, ".git/") && requests.Add(1) <= times {
				w.WriteHeader(status)
				return
			}
			next.ServeHTTP(w, r)
		})
	}}
}

func TestACheckoutIsRepeatedWhenTheGitServerIsUnavailable(t *testing.T) {
	got := newHostJob(t, failGit(http.StatusBadGateway, 1), config.Runner{}, gitlabsim.Spec{Script: []string{"cat README.md"}}).run()

	expectState(t, got, gitlab.Success, "")
	expectText(t, got.Text(), "WARNING: git fetch: the git server is unavailable", "\nhello\n")
}

func TestARefusedCheckoutFailsTheJob(t *testing.T) {
	got := newHostJob(t, failGit(http.StatusForbidden, 100), config.Runner{}, gitlabsim.Spec{Script: []string{"true"}}).run()

	expectState(t, got, gitlab.Failed, gitlab.ScriptFailure)
	expectText(t, got.Text(), "Job failed: git fetch")
}

func TestAPlanThatCannotBeRunBecomesAMaskedOutcome(t *testing.T) {
	plan := &job.Plan{Record: job.Record{Masks: []string{"hunter2"}}, GitLab: gitlab.Endpoint{URL: "hunter2"}}
	badAddress, err := plan.Encode()
	must(t, err)
	for want, encoded := range map[string][]byte{
		"reading the job's plan":       []byte("not a plan"),
		`"[MASKED]" is not an address`: badAddress,
	} {
		outcome := run(t.Context(), bytes.NewReader(encoded), func(*job.Plan) (backend, error) { return &hostBackend{}, nil })
		if outcome.Reported || outcome.Failure == nil || !strings.Contains(outcome.Failure.Message, want) {
			t.Errorf("got %s, want %s", outcome.Encode(), want)
		}
	}
}
