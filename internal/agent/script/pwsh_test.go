package script

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/emulator"
)

// usePowerShell puts the real pwsh on the PATH.
func usePowerShell(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("pwsh is slow to start")
	}
	t.Setenv("PATH", emulator.PowerShellDir(t)+":"+os.Getenv("PATH"))
}

// runInPowerShell returns a script's exit code and output.
func runInPowerShell(t *testing.T, s Script) (int, string) {
	t.Helper()
	s.Shell.Name = job.PowerShell
	s.Env = slices.Concat(s.Env, emulator.PowerShellOffline, []string{"HOME=" + t.TempDir()})
	result, output, err := run(t, s)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return result.ExitCode, output
}

func TestPowerShellExitCodes(t *testing.T) {
	usePowerShell(t)
	const secret = "a-secret-that-is-far-longer-than-what-PowerShell-shows-of-an-assigned-value"
	for _, c := range []struct {
		name   string
		script Script
		want   int
		prints string
	}{
		{"exit", Script{Entries: []string{"function Stop { exit 7 }", "Stop", "exit 1"}}, 7, ""},
		{"return after a failed program", Script{Entries: []string{"false; return", "exit 1"}}, 0, ""},
		{"a cmdlet's error", Script{Entries: []string{"Get-Item absent; exit 0"}}, 1, "Cannot find path"},
		{"a program that is not there", Script{Entries: []string{"absent-program ci", "exit 0"}}, 1, "absent-program"},
		{"a syntax error at the end", Script{Entries: []string{"if ("}}, 1, "ParserError"},
		{"a kill", Script{Entries: []string{"/bin/sh -c 'kill -9 $PPID'", "Start-Sleep 60"}}, 137, ""},
		{
			"a job's own ErrorActionPreference",
			Script{Env: []string{"ErrorActionPreference=Continue"}, Entries: []string{"Get-Item absent; 6 * 7", "Get-Item absent", "exit 0"}}, 1, "42\n",
		},
		{
			"a variable too large for a program",
			Script{Env: []string{"HUGE=" + strings.Repeat("x", 200<<10)}, Entries: []string{"$HUGE.Length", "git --version"}},
			Script{Shell: job.Shell{Name: job.PowerShell}}.CannotExecute(), "204800\n",
		},
		{
			"a trace, which shows whole values",
			Script{Shell: job.Shell{Trace: true}, Env: []string{"KEY=" + secret}, Entries: []string{"$copy = $KEY"}}, 0, "DEBUG: KEY=" + secret + "\n",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, output := runInPowerShell(t, c.script)
			if got != c.want || !strings.Contains(output, c.prints) {
				t.Errorf("got exit code %d, want %d and %q in:\n%s", got, c.want, c.prints, output)
			}
			if strings.Count(output, secret[:10]) != strings.Count(output, secret) {
				t.Errorf("a part of a value is shown, which no mask would match:\n%s", output)
			}
		})
	}
}

func TestAnyTextStaysTextInPowerShell(t *testing.T) {
	usePowerShell(t)
	pieces := []string{
		"'", "‘", "’", "‚", "‛", `"`, "“", "”", "„", "`", "$HOME", "$(exit 9)", "\n", "\r", "\t", " ", "#", "<#", "@'", ";", "}", `\`, "é", "😀", "\x01", "\u2028", "\ufeff",
	}
	random, out := rand.New(rand.NewPCG(1, 0)), t.TempDir()
	var script Script
	var values []string
	for i := range 200 {
		parts := make([]string, 1+random.IntN(12))
		for at := range parts {
			parts[at] = pieces[random.IntN(len(pieces))]
		}
		value := strings.Join(parts, "")
		values = append(values, value)
		script.Env = append(script.Env, fmt.Sprintf("V%d=%s", i, value))
		script.Files = append(script.Files, File{Path: filepath.Join(out, "it's [new]", fmt.Sprint(i)), Content: value})
	}
	script.Env = append(script.Env, "OUT="+out)
	script.Entries = []string{`0..199 | ForEach-Object { [IO.File]::WriteAllText("$OUT/$_", (Get-Variable "V$_").Value) }`}
	if code, output := runInPowerShell(t, script); code != 0 {
		t.Fatalf("exit code %d:\n%s", code, output)
	}
	for i, want := range values {
		for _, path := range []string{script.Files[i].Path, filepath.Join(out, fmt.Sprint(i))} {
			if got, err := os.ReadFile(path); string(got) != want {
				t.Errorf("%s holds %q, want %q (%v)", path, got, want, err)
			}
		}
	}
}

func TestAMissingPowerShellIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, _, err := run(t, Script{Shell: job.Shell{Name: job.PowerShell}}); !errors.Is(err, ErrNoPowerShell) {
		t.Errorf("got %v", err)
	}
}
