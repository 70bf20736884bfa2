package agent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/agent/debugshell"
	"github.com/berth-ci/berth/internal/job"
)

func TestADebugShellHasTheVariablesThatTheNextScriptWould(t *testing.T) {
	spec := debugshell.Spec{
		Dir:       "/builds/app",
		BaseEnv:   []string{"PATH=/bin", "TERM=dumb", "PWD=/", "A=image"},
		Variables: []string{"A=first", "A=it's\n\"two\" lines", "B=job", "HUGE=" + strings.Repeat("x", job.MaxVariableSize)},
	}
	want := []string{"A=it's\n\"two\" lines", "B=from a=stage", "PATH=/bin", "PWD=/builds/app", "TERM=xterm"}
	if diff := cmp.Diff(want, debugEnv(spec, "xterm", "B=from a=stage\nnot a variable\n")); diff != "" {
		t.Error(diff)
	}
}

func TestAJobOnAHostCanBeFoundUntilItsFolderHasGone(t *testing.T) {
	links, temp := t.TempDir(), t.TempDir()
	record := job.Record{ID: 12, URL: "https://gitlab.example.com"}
	plan := &job.Plan{Record: record, TempDir: temp}
	host := &hostBackend{}
	host.linkDebugShell(links, plan)
	spec := debugshell.Spec{Shell: "sh", Dir: "/builds/app", Variables: []string{"A=1"}}
	must(t, host.publishDebugShell(plan, spec))

	find := func(id int64) []debugshell.HostJob {
		found, err := debugshell.FindOnHost(links, id)
		must(t, err)
		return found
	}
	found := find(12)
	if len(found) != 1 || found[0].Name != record.NameOnHost() || found[0].UID != os.Geteuid() || filepath.Dir(found[0].SpecFile) != temp {
		t.Fatalf("found %+v", found)
	}
	read, err := debugshell.Read(found[0].SpecFile)
	must(t, err)
	if diff := cmp.Diff(spec, read); diff != "" {
		t.Error(diff)
	}
	if others := find(1); len(others) > 0 {
		t.Errorf("job 1 is %+v", others)
	}
	must(t, os.RemoveAll(temp))
	if ended := find(12); len(ended) > 0 {
		t.Errorf("a job that has ended is %+v", ended)
	}
}

func TestAJobThatCannotBeDebuggedRunsAndIsToldOnlyIfItHasATerminal(t *testing.T) {
	for _, sessionTimeout := range []time.Duration{0, time.Minute} {
		withJob(t, func(t *testing.T, j *testJob) {
			j.plan.SessionTimeout = sessionTimeout
			j.backend.publishErr = syscall.EROFS
			j.run()
			expectEqual(t, "the outcome's failure", nil, j.outcome.Failure)
			expectEqual(t, "whether the log warns", sessionTimeout > 0, strings.Contains(j.log(), "No shell can be opened"))
		})
	}
}
