package job

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestADelayReadsAsASentence(t *testing.T) {
	for want, delay := range map[string]Delay{
		"Waiting for its secrets...":               {For: "its secrets"},
		"Waiting for a node: none matches":         {For: "a node", Detail: "none matches"},
		"Waiting up to 3m0s for quota: ci is full": {For: "quota", Detail: "ci is full", Limit: 3*time.Minute - time.Millisecond},
	} {
		if got := delay.LogLine(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAJobThatNeverBeganFailsForWhatItWaitedFor(t *testing.T) {
	record := Record{Deadline: time.Time{}.Add(time.Minute)}
	const timedOut = "the timeout of 1m0s passed before the job's script began"
	for delay, want := range map[Delay]Failure{
		{}: {Reason: gitlab.SystemFailure, Cause: CauseStartTimeout, Message: timedOut},
		{For: "the registry", Reason: gitlab.ImagePullFailure, Cause: CauseRegistry}: {
			Reason: gitlab.ImagePullFailure, Cause: CauseRegistry, Message: timedOut + ". It was waiting for the registry",
		},
	} {
		if diff := cmp.Diff(want, *record.TimedOutDuring(delay)); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
}

func TestAReasonHasNotChangedIfOnlyItsNumbersHave(t *testing.T) {
	const reason = "0/3 nodes lack memory"
	if !SameButForNumbers(reason, "0/12 nodes lack memory") || SameButForNumbers(reason, "0/3 nodes lack cpu") {
		t.Error("numbers and words are not told apart")
	}
}
