package debugshell

import (
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectJobs(t *testing.T, linkName, target string, want int) {
	t.Helper()
	links := t.TempDir()
	must(t, os.Symlink(target, filepath.Join(links, linkName)))
	found, err := FindOnHost(links, 7)
	if err != nil || len(found) != want {
		t.Errorf("for the link %q to %s, got %+v and %v", linkName, target, found, err)
	}
}

func TestOnlyALinkToAFileOfItsOwnAccountIsAJob(t *testing.T) {
	const name = "berth-job-7-0a1b.RANDOM"
	dir := t.TempDir()
	t.Chdir(dir)
	spec := filepath.Join(dir, "spec")
	must(t, Spec{}.Write(spec, 0o600))
	must(t, os.Symlink(spec, "link"))

	expectJobs(t, name, spec, 1)
	expectJobs(t, "berth-job-7-\x1b[2J.RANDOM", spec, 0)
	for _, target := range []string{"spec", dir, filepath.Join(dir, "link"), filepath.Join(spec, "below")} {
		expectJobs(t, name, target, 0)
	}
	if os.Geteuid() == 0 {
		must(t, os.Chown(spec, 12345, -1))
		expectJobs(t, name, spec, 0)
	}
}
