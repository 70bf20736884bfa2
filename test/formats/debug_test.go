package formats

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/agent/debugshell"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

func TestAJobOfThisReleaseCanBeDebuggedByAnother(t *testing.T) {
	expectEqual(t, job.DebugArgs("ls"), []string{"/berth/agent", "debug", "--", "ls"})

	file := must(filepath.Abs("testdata/debug-v1/shell.json"))
	expectWrittenAs(t, must(debugshell.Read(file)), must(os.ReadFile(file)))
	links := t.TempDir()
	if err := os.Symlink(file, filepath.Join(links, "berth-job-41-0123456789.RANDOM")); err != nil {
		t.Fatal(err)
	}
	expectEqual(t, must(debugshell.FindOnHost(links, 41)), []debugshell.HostJob{{Name: "41-0123456789", UID: os.Geteuid(), SpecFile: file}})
}

func TestAKeptJobKeepsItsMarks(t *testing.T) {
	outcome, _ := job.DecodeOutcome([]byte(`{"reported": true, "kept": true}`))
	expectEqual(t, outcome.Kept, true)

	until := time.Unix(1893456000, 0)
	expectEqual(t, jobpod.KeptUntil(map[string]string{"berth-ci.github.io/kept-until": "1893456000"}), until)
	const helper = "berth-0123456789-41-helper-kept-until-1893456000"
	expectEqual(t, jobspec.KeptUntil(helper), until)
	expectEqual(t, jobspec.Names{Owner: "0123456789", JobID: 41}.KeptHelperName(until), helper)
}
