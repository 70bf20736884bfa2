package job

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestWhoIsToBlameForAFailure(t *testing.T) {
	for name, test := range map[string]struct {
		failure          *Failure
		cause            Cause
		isInfrastructure bool
	}{
		"a script":               {Failf(gitlab.ScriptFailure, "exit code 1"), CauseScript, false},
		"a timeout":              {Record{}.TimedOut(), CauseTimeout, false},
		"a cancel":               {Canceled(), CauseCanceled, false},
		"a missing image":        {Failf(gitlab.ImagePullFailure, "not found"), CauseImage, false},
		"a registry":             {Failf(gitlab.ImagePullFailure, "503").WithCause(CauseRegistry), CauseRegistry, true},
		"a cause that is forged": {Failf(gitlab.ScriptFailure, "exit code 1").WithCause("a new label"), CauseScript, false},
		"a wrapped failure":      {AsFailure(fmt.Errorf("planning: %w", Failf(gitlab.ConfigurationError, "no image"))), CauseConfiguration, false},
		"any other error":        {AsFailure(errors.New("the disk is full")), CauseSystem, true},
	} {
		if cause := test.failure.KnownCause(); cause != test.cause {
			t.Errorf("%s: the cause is %s, want %s", name, cause, test.cause)
		}
		if got := test.failure.IsInfrastructure(); got != test.isInfrastructure {
			t.Errorf("%s: IsInfrastructure() = %t", name, got)
		}
	}
}

func TestGitLabIsSentOnlyAReasonThatItKnows(t *testing.T) {
	failure := &Failure{Reason: gitlab.ImagePullFailure, ExitCode: 3}
	current := Record{FailureReasons: []gitlab.FailureReason{gitlab.ImagePullFailure}}
	if got := current.FinalUpdate(failure); got.State != gitlab.Failed || got.FailureReason != gitlab.ImagePullFailure || got.ExitCode != 3 {
		t.Errorf("a GitLab that lists the reason is sent %+v", got)
	}
	if got := (Record{}).FinalUpdate(failure); got.State != gitlab.Failed || got.FailureReason == gitlab.ImagePullFailure {
		t.Errorf("a GitLab that does not list the reason is sent %+v", got)
	}
	if got := current.FinalUpdate(nil); got.State != gitlab.Success {
		t.Errorf("a success is sent as %+v", got)
	}
}

func TestALimitIsWrittenAsInAContainersSpec(t *testing.T) {
	for bytes, want := range map[int64]string{0: "", 96 << 20: "96Mi", 1536 << 20: "1536Mi", 2 << 30: "2Gi"} {
		if got := FormatLimit(bytes); got != want {
			t.Errorf("FormatLimit(%d) = %q, want %q", bytes, got, want)
		}
	}
}

func TestAnOutcomeWithALongReasonAndCauseStillFits(t *testing.T) {
	long := strings.Repeat("x", MaxOutcome)
	encoded := Outcome{Failure: &Failure{Reason: gitlab.FailureReason(long), Cause: Cause(long), Message: "failed"}}.Encode()

	outcome, ok := DecodeOutcome(encoded)
	if !ok || len(encoded) > MaxOutcome || outcome.Failure.Reason != gitlab.UnknownFailure {
		t.Errorf("got %s", encoded)
	}
}
