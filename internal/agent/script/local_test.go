package script

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

func run(t *testing.T, s Script) (Result, string, error) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	local := NewLocal(t.TempDir(), &stdout, &stderr, nil)
	s.Dir = t.TempDir()
	result, err := local.Run(t.Context(), s.Command())
	local.StopBackground()
	local.Close()
	return result, stdout.String() + stderr.String(), err
}

func TestTheExitCodeIsTheScriptsOwn(t *testing.T) {
	for _, shell := range []string{"sh", "bash"} {
		for entry, want := range map[string]int{
			"true":                         0,
			"exit 0":                       0,
			"exec true":                    0,
			"exec sh -c 'exit 4'":          4,
			"trap 'exit 5' EXIT":           5,
			"exec 3>&1 8>&1 9>&1; exit 6":  6,
			"cat; exit 7":                  7,
			"if then":                      2,
			"exec >&- 2>&-; kill -KILL $$": 137,
			`rm -f "$0"; exit 8`:           8,
			"sh -c 'kill -KILL $$'; false": 137,
		} {
			t.Run(shell+": "+entry, func(t *testing.T) {
				t.Parallel()
				result, printed, err := run(t, Script{Shell: job.Shell{Name: shell}, Entries: []string{entry}})
				if err != nil || result.ExitCode != want {
					t.Errorf("exit code %d and %v, want %d\n%s", result.ExitCode, err, want, printed)
				}
			})
		}
	}
}

// withBashEnv returns a script whose BASH_ENV names a file with that text.
func withBashEnv(t *testing.T, text string, login bool, entry string) Script {
	t.Helper()
	file := filepath.Join(t.TempDir(), "env.sh")
	if err := os.WriteFile(file, []byte(text+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return Script{Shell: job.Shell{Name: "bash", Login: login}, Env: []string{"BASH_ENV=" + file, "OWN=job"}, Entries: []string{entry}}
}

// loginModes returns the values of Shell.Login to test. A login shell reads the machine's own profile, which may take any time.
func loginModes() []bool {
	if testing.Short() {
		return []bool{false}
	}
	return []bool{false, true}
}

func TestAShellThatBashEnvEndsHasNotRunTheScript(t *testing.T) {
	for _, text := range []string{"exit 0", "exec true", "trap 'echo bye' EXIT; exit 0"} {
		for _, login := range loginModes() {
			result, printed, err := run(t, withBashEnv(t, text, login, "exit 3"))
			if !strings.Contains(fmt.Sprint(err), "BASH_ENV") {
				t.Errorf("%q with a login shell: %t, got %v and exit code %d\n%s", text, login, err, result.ExitCode, printed)
			}
		}
	}
}

func TestBashEnvChangesNeitherTheExitCodeNorTheJobsVariables(t *testing.T) {
	for _, text := range []string{"exec sh", "trap 'exit 0' EXIT", "set -eu; export OWN=file"} {
		for _, login := range loginModes() {
			result, printed, err := run(t, withBashEnv(t, text, login, `echo "own=$OWN"; exit 3`))
			if err != nil || result.ExitCode != 3 || !strings.Contains(printed, "own=job\n") {
				t.Errorf("%q with a login shell: %t, got %v and exit code %d\n%s", text, login, err, result.ExitCode, printed)
			}
		}
	}
}

func TestASlowFilterIsWaitedForAndAServerIsNot(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for real processes for seconds")
	}
	t.Parallel()
	began := time.Now()
	_, printed, err := run(t, Script{Shell: job.Shell{Name: "bash"}, Entries: []string{
		"sleep 600 &",
		`exec > >(while read -r line; do sleep 0.05; echo "filtered $line"; done)`,
		"seq 40",
	}})
	if err != nil || !strings.Contains(printed, "filtered 40\n") || time.Since(began) > time.Minute {
		t.Errorf("%v after %s:\n%s", err, time.Since(began), printed)
	}
}

// stopper ends a context with the first output.
type stopper struct{ stop context.CancelFunc }

func (s stopper) Write(p []byte) (int, error) {
	s.stop()
	return len(p), nil
}

func TestAStopThatComesAfterTheShellsEndReachesTheBackground(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for real processes for seconds")
	}
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	dir := t.TempDir()
	local := NewLocal(dir, io.Discard, stopper{stop}, nil)
	defer local.Close()
	defer local.StopBackground()
	_, err := local.Run(ctx, Script{Shell: job.Shell{Name: "bash"}, Dir: dir, Entries: []string{
		`(trap ': >stopped; exit' TERM; while kill -0 $$ 2>/dev/null; do echo; sleep 0.1; done; while sleep 0.1; do echo busy >&2; done) &`,
	}}.Command())
	if _, statErr := os.Stat(filepath.Join(dir, "stopped")); err != nil || statErr != nil {
		t.Errorf("the process was not stopped: %v, %v", err, statErr)
	}
}
