//go:build release

// Package release tests the files that `make release` wrote to $BERTH_RELEASE. `make installs` runs it, as root.
// The image and the chart run jobs in test/e2e.
package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// releaseFile returns the one file of the release that matches.
func releaseFile(t *testing.T, pattern string) string {
	t.Helper()
	folder := os.Getenv("BERTH_RELEASE")
	if folder == "" {
		t.Skip("BERTH_RELEASE names no folder; run `make installs`")
	}
	matches, err := filepath.Glob(filepath.Join(folder, pattern))
	if err != nil || len(matches) != 1 {
		t.Fatalf("%s has %q for %s (%v)", folder, matches, pattern, err)
	}
	return matches[0]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// output runs a command that must succeed, and returns all that it printed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, printed)
	}
	return strings.TrimSpace(string(printed))
}

func command(t *testing.T, program string, args ...string) string {
	t.Helper()
	return output(t, exec.Command(program, args...))
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
