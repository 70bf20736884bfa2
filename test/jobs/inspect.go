package jobs

import (
	"archive/zip"
	"bytes"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// printed returns what follows the prefix on the first line of the log that has it.
func printed(t *testing.T, got gitlabsim.Snapshot, prefix string) string {
	t.Helper()
	for _, line := range got.Lines() {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			return rest
		}
	}
	t.Fatalf("no line begins with %q in:\n%s", prefix, got.Text())
	return ""
}

// expectOrder checks that the log has these lines one after another, with any others between.
func expectOrder(t *testing.T, got gitlabsim.Snapshot, lines ...string) {
	t.Helper()
	rest := got.Lines()
	for _, line := range lines {
		at := slices.Index(rest, line)
		if at < 0 {
			t.Fatalf("the line %q is missing or out of order in:\n%s", line, got.Text())
		}
		rest = rest[at+1:]
	}
}

// expectArchive checks the names and contents of all that the job's archive holds, folders aside.
func expectArchive(t *testing.T, got gitlabsim.Snapshot, want map[string]string) {
	t.Helper()
	content := got.Artifacts["archive"]
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatalf("the job's archive: %v\n%s", err, got.Text())
	}
	files := map[string]string{}
	for _, entry := range archive.File {
		if entry.FileInfo().IsDir() {
			continue
		}
		file, err := entry.Open()
		must(t, err)
		data, err := io.ReadAll(file)
		must(t, err)
		files[entry.Name] = string(data)
	}
	if diff := cmp.Diff(want, files); diff != "" {
		t.Errorf("the job's archive (-want +got):\n%s", diff)
	}
}

// printedPID reads a process id that a script on this host has printed.
func printedPID(t *testing.T, got gitlabsim.Snapshot, prefix string) int {
	t.Helper()
	pid, err := strconv.Atoi(printed(t, got, prefix))
	if err != nil || pid <= 1 {
		t.Fatalf("the script printed no process id after %q", prefix)
	}
	return pid
}

// awaitDeath takes a zombie for dead, since a container's first process may never reap it.
func awaitDeath(t *testing.T, pid int) {
	t.Helper()
	rig.Eventually(t, "process "+strconv.Itoa(pid)+" to end", func() bool {
		state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
		if _, gone := err.(*exec.ExitError); err != nil && !gone { //nolint:errorlint // Output does not wrap it
			t.Fatal(err)
		}
		return err != nil || bytes.HasPrefix(bytes.TrimSpace(state), []byte("Z"))
	})
}
