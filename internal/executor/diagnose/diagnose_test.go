package diagnose

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestAContainersEndGivesTheFailure(t *testing.T) {
	pods := Runtime{
		BuildMemoryAdvice:    "Raise the build's",
		HelperMemoryAdvice:   "Raise the helper's",
		DescribeArchitecture: func(c Container) string { return c.Image + " is foreign" },
	}
	daemon := pods
	daemon.ExitFailsScript = true
	exited := Container{Name: "build", Image: "tool:1", ExitCode: 64, LastLines: "usage"}
	killed := func(name string, kill MemoryKill) Container {
		return Container{Name: name, ExitCode: ExitCodeKilled, MemoryKill: kill, MemoryLimit: "1Gi"}
	}
	for _, test := range []struct {
		got *job.Failure
		// want has a part of the message.
		want job.Failure
	}{
		{
			pods.BuildOutOfMemory(killed("build", CertainMemoryKill)),
			job.Failure{Reason: gitlab.ScriptFailure, Cause: job.CauseOutOfMemory, ExitCode: 137, Message: "limit of 1Gi. Raise the build's"},
		},
		{
			pods.HelperOutOfMemory(killed("helper", ProbableMemoryKill)),
			job.Failure{Reason: gitlab.SystemFailure, Cause: job.CauseOutOfMemory, Message: "Probably the helper container ran out of memory at its limit of 1Gi. Raise the helper's"},
		},
		{pods.BuildExited(exited), job.Failure{Reason: gitlab.SystemFailure, Message: "(tool:1) ended with exit code 64"}},
		{daemon.BuildExited(exited), job.Failure{Reason: gitlab.ScriptFailure, ExitCode: 64, Message: ". Its last lines:\nusage"}},
		{pods.WrongArchitecture(exited), job.Failure{Reason: gitlab.SystemFailure, Message: "tool:1 is foreign"}},
		{daemon.WrongArchitecture(exited), job.Failure{Reason: gitlab.ScriptFailure, ExitCode: 64, Message: "tool:1 is foreign"}},
	} {
		got, want := test.got, test.want
		if got.Reason != want.Reason || got.Cause != want.Cause || got.ExitCode != want.ExitCode || !strings.Contains(got.Message, want.Message) {
			t.Errorf("got %#v, want %#v", *got, want)
		}
	}
}

func TestAServicesNoticeNamesMemoryOnlyIfThatRanOut(t *testing.T) {
	runtime := Runtime{ServiceMemoryAdvice: "Raise it"}
	for kill, want := range map[MemoryKill]string{
		NoMemoryKill:      "The service db (pg) ended with exit code 137",
		CertainMemoryKill: "The service db (pg) ended with exit code 137: the db container ran out of memory at its limit of 1Gi. Raise it",
	} {
		service := Container{Name: "db", Image: "pg", ExitCode: ExitCodeKilled, MemoryKill: kill, MemoryLimit: "1Gi"}
		if got := runtime.DescribeService(service); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
