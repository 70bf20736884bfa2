package script

import (
	"bytes"
	"fmt"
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
			"kill -KILL $$; sleep 5":       137,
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

func TestAShellThatBashEnvEndsHasNotRunTheScript(t *testing.T) {
	file := filepath.Join(t.TempDir(), "env.sh")
	if err := os.WriteFile(file, []byte("exit 0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, login := range []bool{false, true} {
		result, printed, err := run(t, Script{Shell: job.Shell{Name: "bash", Login: login}, Env: []string{"BASH_ENV=" + file}, Entries: []string{"exit 3"}})
		passed := err == nil && result.ExitCode == 0
		if passed || !strings.Contains(fmt.Sprint(err, printed), "BASH_ENV") {
			t.Errorf("with a login shell: %t, got %v and exit code %d\n%s", login, err, result.ExitCode, printed)
		}
	}
}

func TestASlowFilterIsWaitedForAndAServerIsNot(t *testing.T) {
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
