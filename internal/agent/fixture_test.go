package agent

import (
	"archive/zip"
	"bytes"
	"context"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/agent/store"
	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
)

const jobTimeout = time.Hour

// testJob is a job whose script is "build" and whose after_script is "clean up", with fakes all around it.
type testJob struct {
	t       *testing.T
	plan    *job.Plan
	gitlab  *fakeGitLab
	bucket  *storetest.Bucket
	runner  *fakeRunner
	backend *fakeBackend
	pace    pace

	ctx context.Context
	// interrupt acts as a signal to the agent.
	interrupt context.CancelFunc

	// outcome and took are set by run.
	outcome job.Outcome
	took    time.Duration
}

// withJob calls test on a fake clock, which also fails it if a goroutine outlives the job.
func withJob(t *testing.T, test func(t *testing.T, j *testJob)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newTestJob(t)) })
}

func newTestJob(t *testing.T) *testJob {
	dir := t.TempDir()
	j := &testJob{
		t:      t,
		gitlab: &fakeGitLab{state: gitlab.Running},
		bucket: &storetest.Bucket{},
		pace:   paceFor(0),
		runner: &fakeRunner{behaviour: map[string]fakeScript{}, commands: map[string]script.Command{}},
		plan: &job.Plan{
			Record:         job.Record{ID: 7, Token: "job-token", Accepted: time.Now(), Deadline: time.Now().Add(jobTimeout)},
			ContactTimeout: time.Minute,
			Sections:       true,
			ProjectDir:     filepath.Join(dir, "app"),
			TempDir:        filepath.Join(dir, "app.tmp"),
			Source:         job.Source{Strategy: job.None},
			Steps:          []gitlab.Step{{Name: "script", Script: []string{"build"}}},
			AfterScript:    []string{"clean up"},
		},
	}
	j.backend = &fakeBackend{dir: dir, runner: j.runner}
	j.ctx, j.interrupt = context.WithCancel(t.Context())
	return j
}

// on says what the script with that last entry does.
func (j *testJob) on(entry string, behave fakeScript) { j.runner.behaviour[entry] = behave }

// writes is a script that writes files of the project, by their names.
func (j *testJob) writes(files map[string]string) fakeScript {
	return does(func() { writeFiles(j.t, j.plan.ProjectDir, files) })
}

func (j *testJob) run() {
	defer j.backend.close()
	began := time.Now()
	downloads := download.NewPool(j.pace.connections)
	j.outcome = executeWith(j.ctx, j.plan, j.backend, clients{
		gitlabJob: func(id int64, token string) jobAPI { return fakeJobAPI{j.gitlab, id, token} },
		bucket:    store.New(&http.Client{Transport: j.bucket}, downloads),
		downloads: downloads,
	}, j.pace)
	j.took = time.Since(began)
}

// log returns what a reader sees of the log that GitLab has.
func (j *testJob) log() string { return gitlabsim.Snapshot{Trace: j.gitlab.log}.Text() }

var sectionStart = regexp.MustCompile(`section_start:\d+:(\w+)`)

func (j *testJob) sections() []string {
	var names []string
	for _, match := range sectionStart.FindAllSubmatch(j.gitlab.log, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

func (j *testJob) expectLog(texts ...string) {
	j.t.Helper()
	expectText(j.t, j.log(), texts...)
}

func (j *testJob) expectRan(entries ...string) {
	j.t.Helper()
	expectEqual(j.t, "scripts", entries, j.runner.ran)
}

func (j *testJob) expectSuccess() {
	j.t.Helper()
	j.expectReported(gitlab.Update{State: gitlab.Success})
}

func (j *testJob) expectFailure(reason gitlab.FailureReason, exitCode int) {
	j.t.Helper()
	j.expectReported(gitlab.Update{State: gitlab.Failed, FailureReason: reason, ExitCode: exitCode})
}

func (j *testJob) expectReported(want gitlab.Update) {
	j.t.Helper()
	want.Output = j.gitlab.final.Output
	if !j.outcome.Reported || j.gitlab.final != want || (j.outcome.Failure == nil) != (want.State == gitlab.Success) {
		j.t.Errorf("GitLab was told %+v, want %+v. The outcome is %s\n%s", j.gitlab.final, want, j.outcome.Encode(), j.log())
	}
}

// expectLeftToManager checks that the agent sent no final state, and gave the manager a failure with that text.
func (j *testJob) expectLeftToManager(message string) {
	j.t.Helper()
	if j.outcome.Reported || j.gitlab.final.State != "" || j.outcome.Failure == nil {
		j.t.Fatalf("GitLab was told %+v, and the outcome is %s", j.gitlab.final, j.outcome.Encode())
	}
	expectText(j.t, j.outcome.Failure.Message, message)
}

func (j *testJob) expectTook(least, most time.Duration) {
	j.t.Helper()
	if j.took < least || j.took > most {
		j.t.Errorf("the job took %s, want from %s to %s", j.took, least, most)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// expectText checks that text holds the parts, in that order.
func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Errorf("%q is missing or out of order in:\n%s", part, text)
			return
		}
	}
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		file := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		must(t, os.WriteFile(file, []byte(content), 0o644))
	}
}

// readFiles returns the content of each regular file by its name.
func readFiles(t *testing.T, tree fs.FS) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(tree, name)
		files[name] = string(content)
		return err
	}))
	return files
}

func (j *testJob) projectFiles() map[string]string {
	return readFiles(j.t, os.DirFS(j.plan.ProjectDir))
}

// zipOf returns an uncompressed zip of "name=content" entries, in that order.
func zipOf(t *testing.T, entries ...string) []byte {
	t.Helper()
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		file, err := archive.CreateHeader(&zip.FileHeader{Name: name, Modified: time.Unix(1e9, 0)})
		must(t, err)
		_, err = io.WriteString(file, content)
		must(t, err)
	}
	must(t, archive.Close())
	return data.Bytes()
}

func unzip(t *testing.T, data []byte) map[string]string {
	t.Helper()
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	return readFiles(t, archive)
}
