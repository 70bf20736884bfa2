package script

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

func TestAStandaloneScriptThatMayAddMasksHasOneStream(t *testing.T) {
	type printed struct{ stdout, stderr string }
	for addsMasks, want := range map[bool]printed{true: {"first\nsecond\n", ""}, false: {"first\n", "second\n"}} {
		command := Command{Shell: job.Shell{AddsMasks: addsMasks}, Text: []byte("echo first; echo second >&2")}
		var stdout, stderr strings.Builder
		shell := exec.CommandContext(t.Context(), "sh")
		shell.Stdin = strings.NewReader(string(command.Standalone().Text))
		shell.Stdout = &stdout
		shell.Stderr = &stderr
		err := shell.Run()
		if got := (printed{stdout.String(), stderr.String()}); err != nil || got != want {
			t.Errorf("with AddsMasks %t: got %q and %v, want %q", addsMasks, got, err, want)
		}
	}
}
