package driver

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestExitCodes(t *testing.T) {
	const noFile = "none"
	for _, c := range []struct {
		status  int
		file    string
		want    int
		wantErr string
	}{
		{status: 0, file: "42"},
		{status: 1, file: noFile, want: 1},
		{status: 1, file: "42\r\nmore", want: 42},
		{status: 1, file: "0", want: 1},
		{status: 1, file: "", wantErr: "holds no number"},
		{status: 2, file: "42", wantErr: "system failure"},
		{status: 137, file: noFile, wantErr: "exit code 137"},
	} {
		dir := Dir(t.TempDir())
		if c.file != noFile {
			must(t, os.WriteFile(dir.exitCodeFile(), []byte(c.file), 0o600))
		}
		got, err := dir.TakeExitCode(c.status)
		if got != c.want || (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
		if next, _ := dir.TakeExitCode(1); next != 1 {
			t.Errorf("%+v: the next stage got the exit code %d", c, next)
		}
	}
}

func TestSettingsThatAreRefused(t *testing.T) {
	for output, want := range map[string]string{
		"starting\n{}":                     "must print only JSON",
		`{"builds_dir_is_shared": "yes"}`:  "builds_dir_is_shared",
		strings.Repeat(" ", MaxSettings+1): "limit of 1 MiB",
		`{"shell": "cmd"}`:                 `the shell "cmd"`,
	} {
		settings, err := ParseSettings([]byte(output))
		if err == nil {
			_, err = settings.ShellName("bash")
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", output, err, want)
		}
	}
}

// The files are as the first release with this executor wrote them, and the machine has restarted since.
func TestAStoredCleanupRunsOnce(t *testing.T) {
	stateDir, home := t.TempDir(), t.TempDir()
	stored := `{"program":{"path":"sh","args":["-c","echo $VM $(cat $JOB_RESPONSE_FILE); echo warning >&2"],"timeout":60000000000},
		"kill":{"graceful":2000000000,"force":1000000000},"dir":"` + home + `/gone","env":["VM=seven"],"job_response":"e30="}`
	must(t, os.WriteFile(filepath.Join(stateDir, "cleanup.json"), []byte(stored), 0o600))
	must(t, os.WriteFile(filepath.Join(stateDir, "cleanup.due"), nil, 0o600))
	if got := StopTime(stateDir); got != 3*time.Second {
		t.Errorf("the driver has %s to stop", got)
	}
	for range 2 {
		must(t, CleanUp(t.Context(), stateDir, os.Environ()))
	}
	if stdout, stderr := CleanupOutput(stateDir); stdout != "seven {}\n" || stderr != "warning\n" {
		t.Errorf("it printed %q and %q", stdout, stderr)
	}
	if left, _ := os.ReadDir(home); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func saveCleanup(t *testing.T, timeout time.Duration, commands string) (stateDir string) {
	stateDir = t.TempDir()
	must(t, Cleanup{
		Program: job.Program{Path: "sh", Args: []string{"-c", commands, stateDir}, Timeout: timeout},
		Kill:    job.KillTimeouts{Graceful: 10 * time.Millisecond, Force: time.Minute},
		Dir:     Dir(t.TempDir()),
	}.Save(stateDir))
	return stateDir
}

func TestACleanupRunsWhateverPATHTheDriverHasSet(t *testing.T) {
	stateDir := t.TempDir()
	must(t, Cleanup{
		Program: job.Program{Path: "sh", Args: []string{"-c", "echo $PATH"}, Timeout: time.Minute},
		Dir:     Dir(t.TempDir()),
		Env:     []string{"PATH=/opt/driver/bin"},
	}.Save(stateDir))
	must(t, CleanUp(t.Context(), stateDir, os.Environ()))
	if stdout, _ := CleanupOutput(stateDir); stdout != "/opt/driver/bin\n" {
		t.Errorf("it printed %q", stdout)
	}
}

func TestACleanupIsStoppedAtItsTimeout(t *testing.T) {
	err := CleanUp(t.Context(), saveCleanup(t, 100*time.Millisecond, "trap '' TERM; sleep 600"), os.Environ())
	if err == nil || !strings.Contains(err.Error(), "cleanup_exec_timeout") {
		t.Errorf("got %v", err)
	}
}

func TestACleanupOutlivesItsCallerAndIsWaitedForByTheNext(t *testing.T) {
	stateDir := saveCleanup(t, time.Minute, `until [ -e "$0/go" ]; do sleep 0.01; done; sleep 0.1; echo cleaned`)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := CleanUp(ended, stateDir, os.Environ()); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	must(t, os.WriteFile(filepath.Join(stateDir, "go"), nil, 0o600))
	must(t, CleanUp(t.Context(), stateDir, os.Environ()))
	if stdout, _ := CleanupOutput(stateDir); stdout != "cleaned\n" {
		t.Errorf("it printed %q", stdout)
	}
}
