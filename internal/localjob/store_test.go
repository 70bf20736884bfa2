package localjob

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/driver"
	"github.com/berth-ci/berth/internal/job"
)

// Whole jobs run in test/manager. These are the states that are hard to bring about from outside.

var sampleRecord = job.Record{Version: 1, ID: 7, Token: "job-token", ConcurrentIDs: job.ConcurrentIDs{ProjectID: 3, Number: 2}}

func open(t *testing.T) *Store {
	t.Helper()
	store, err := Open(Options{StateDir: t.TempDir(), Owner: "owner", Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	return store
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// addJobDir returns a job's folder with its record, and locked.
func addJobDir(t testing.TB, store *Store, record job.Record) *jobDir {
	t.Helper()
	dir, err := createJobDir(store.jobDirPath(record.ID))
	must(t, err)
	must(t, dir.writeRecord(record))
	return dir
}

func TestAJobHasOneManagerAtATime(t *testing.T) {
	store := open(t)
	dir := addJobDir(t, store, sampleRecord)
	if adopted := store.Adopt(); len(adopted) != 0 {
		t.Error("a job was taken from its manager")
	}
	if diff := cmp.Diff([]job.ConcurrentIDs{sampleRecord.ConcurrentIDs}, store.UsedConcurrentIDs()); diff != "" {
		t.Errorf("the concurrent ids (-want +got):\n%s", diff)
	}
	dir.unlock()
	adopted := store.Adopt()
	if again := store.Adopt(); len(adopted) != 1 || len(again) != 0 {
		t.Fatalf("a job that was left was adopted %d times and then %d, want 1 and 0", len(adopted), len(again))
	}
	must(t, adopted[0].Remove(t.Context()))
	must(t, adopted[0].Remove(t.Context()))
}

func TestAdoptRemovesOnlyWhatCanNeverBeAJob(t *testing.T) {
	old := time.Now().Add(-time.Hour)
	for _, test := range []struct {
		name    string
		prepare func(dir string) error
		kept    bool
	}{
		{"a folder that is just being made is kept", func(string) error { return nil }, true},
		{"a folder that never got its record goes", func(dir string) error { return os.Chtimes(dir, old, old) }, false},
		{"a record that was cut short goes", func(dir string) error { return os.WriteFile(filepath.Join(dir, recordFile), []byte("{"), 0o600) }, false},
		{"a record that the system fails to read is kept", func(dir string) error { return os.Mkdir(filepath.Join(dir, recordFile), 0o700) }, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			store := open(t)
			dir := filepath.Join(store.jobsDir, "7")
			must(t, os.Mkdir(dir, 0o700))
			must(t, test.prepare(dir))
			adopted := store.Adopt()
			if _, err := os.Stat(dir); len(adopted) != 0 || errors.Is(err, fs.ErrNotExist) == test.kept {
				t.Errorf("%d jobs were adopted, and the folder's state is %v", len(adopted), err)
			}
		})
	}
}

func TestAnAgentThatCannotRunFailsItsJobAndKeepsItsRecord(t *testing.T) {
	for _, test := range []struct{ name, script, want string }{
		{"it cannot be started", "not a program", "starting the job's agent"},
		{"it crashes", "#!/bin/sh\necho out of luck >&2; exit 3", "(exit status 3): out of luck"},
		{"it claims a success that it did not report", "#!/bin/sh\necho {} >&3", "ended without a result"},
	} {
		t.Run(test.name, func(t *testing.T) {
			store := open(t)
			store.program = filepath.Join(t.TempDir(), "agent")
			must(t, os.WriteFile(store.program, []byte(test.script), 0o700))
			started, err := store.Start(&job.Plan{Record: sampleRecord})
			must(t, err)
			outcome, ended := started.Wait(t.Context(), func() {})
			if !ended || outcome.Reported || outcome.Failure == nil || !strings.Contains(outcome.Failure.Message, test.want) {
				t.Errorf("Wait() = %+v, %t; want a failure that says %q", outcome, ended, test.want)
			}
			if len(store.UsedConcurrentIDs()) != 1 {
				t.Error("the record went before GitLab was told")
			}
		})
	}
}

func TestTheConfigsSecretsAreLeftOutOfAJobsEnvironment(t *testing.T) {
	const token, short = "glrt-0123456789abcdefghij", "minio"
	for _, test := range []struct {
		name, value string
		kept        bool
	}{
		{"a token goes", token, false},
		{"a token read from a file, with its newline, goes", token + "\n", false},
		{"a token among other text goes", "--token " + token + " --url x", false},
		{"a short secret goes", short, false},
		{"a path that happens to hold a short secret stays", "/opt/minio/bin", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Setenv("SAMPLE", test.value)
			found, err := lookUpAccount("", []string{token, short})
			must(t, err)
			if kept := slices.Contains(found.env, "SAMPLE="+test.value); kept != test.kept {
				t.Errorf("kept = %t", kept)
			}
		})
	}
}

func TestACleanupThatTheManagerRunsGetsNoneOfItsSecrets(t *testing.T) {
	t.Setenv("SECRET", "glrt-token")
	t.Setenv("PLAIN", "kept")
	store, err := Open(Options{StateDir: t.TempDir(), Owner: "owner", Secrets: []string{"glrt-token"}, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	dir, err := createJobDir(store.jobDirPath(sampleRecord.ID))
	must(t, err)
	seen := filepath.Join(t.TempDir(), "seen")
	must(t, driver.Cleanup{
		Program: job.Program{Path: "sh", Args: []string{"-c", `echo "$PLAIN,$SECRET" >"$0"`, seen}, Timeout: time.Minute},
		Dir:     driver.Dir(t.TempDir()),
	}.Save(dir.path))
	abandoned := &Job{store: store, dir: dir, record: sampleRecord}
	must(t, abandoned.Remove(t.Context()))
	if text, _ := os.ReadFile(seen); string(text) != "kept,\n" {
		t.Errorf("cleanup_exec saw %q", text)
	}
}

func TestAnAgentThatWasReplacedIsNotUsed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "berth-agent")
	absent := statAgent(path)
	for _, name := range []string{path, path + ".new"} {
		if err := os.WriteFile(name, nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	agent := statAgent(path)
	if absent.isUsable() || !agent.isUsable() {
		t.Error("only the one that was there at the start is to be used")
	}
	if err := os.Rename(path+".new", path); err != nil || agent.isUsable() {
		t.Errorf("another release's agent would be used (%v)", err)
	}
}

func TestAJobsFolderInTheFirstFormatIsAdopted(t *testing.T) {
	store := open(t)
	dir := filepath.Join(store.jobsDir, "7")
	must(t, os.Mkdir(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "record.json"), []byte(`{"version":1,"id":7,"token":"old-token"}`), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "outcome"), []byte(`{"reported":true}`), 0o600))
	adopted := store.Adopt()
	if len(adopted) != 1 || adopted[0].Record().Token != "old-token" || !store.HasJob(7) {
		t.Fatalf("Adopt() = %+v, want the job", adopted)
	}
	if outcome, ended := adopted[0].Wait(t.Context(), func() {}); !ended || !outcome.Reported {
		t.Errorf("Wait() = %+v, %t; want the agent's report", outcome, ended)
	}
	must(t, adopted[0].Remove(t.Context()))
	if store.HasJob(7) {
		t.Error("HasJob is true after Remove")
	}
}

func TestAnotherUsersJobsGetOnlyHarmlessVariables(t *testing.T) {
	for entry, want := range map[string]bool{
		"PATH=/usr/bin": true, "LC_ALL=C": true, "https_proxy=http://proxy.invalid": true,
		"HOME=/root": false, "AWS_SECRET_ACCESS_KEY=PATH": false,
	} {
		if got := passesToOtherUsers(entry); got != want {
			t.Errorf("%s: got %t", entry, got)
		}
	}
}

func TestAnAgentOutlivesItsManagerAndIsStoppedByTheNext(t *testing.T) {
	store := open(t)
	store.program = filepath.Join(t.TempDir(), "agent")
	must(t, os.WriteFile(store.program, []byte("#!/bin/sh\nexec sleep 600"), 0o700))
	started, err := store.Start(&job.Plan{Record: sampleRecord})
	must(t, err)
	leaving, leave := context.WithCancel(t.Context())
	if _, ended := started.Wait(leaving, leave); ended {
		t.Fatal("the job ended with its manager")
	}

	adopted := store.Adopt()
	if len(adopted) != 1 || !adopted[0].dir.agentIsRunning() {
		t.Fatalf("Adopt() = %+v, want the job with its agent running", adopted)
	}
	cause := job.Canceled()
	stopping, stop := context.WithCancelCause(t.Context())
	stop(cause)
	if outcome, ended := adopted[0].Wait(stopping, func() {}); !ended || outcome.Failure != cause {
		t.Errorf("Wait() = %+v, %t; want the cause of the stop", outcome, ended)
	}
	if adopted[0].dir.agentIsRunning() {
		t.Error("the agent still runs")
	}
}
