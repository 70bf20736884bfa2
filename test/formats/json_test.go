package formats

import (
	"maps"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/operator/registrar"
)

func TestAJobsRecordIsReadWhole(t *testing.T) {
	stored := read(t, "record.json")
	record, err := job.DecodeRecord(stored)
	if err != nil {
		t.Fatal(err)
	}
	expectEqual(t, record.WebURL(), gitlabURL+"/web/shop/-/jobs/41")
	expectEqual(t, record.ConcurrentIDs, concurrentIDs)
	expectEqual(t, record.Deadline, accepted.Add(time.Hour))
	expectEqual(t, record.Mask("masked-value"), "[MASKED]")
	expectWrittenAs(t, record, stored)
}

func TestAnAgentsOutcomeIsReadWhole(t *testing.T) {
	stored := read(t, "outcome.json")
	outcome, ok := job.DecodeOutcome(stored)
	if !ok {
		t.Fatal("the outcome is not recognised")
	}
	expectEqual(t, outcome.Failure, &job.Failure{Reason: gitlab.ScriptFailure, Cause: job.CauseOutOfMemory, ExitCode: 137, Message: "exit code 137"})
	// The stages are stored by position, with no names.
	expectEqual(t, maps.Collect(outcome.Stages.All()), map[string]time.Duration{
		"prepare_script":     1 * time.Second,
		"get_sources":        2 * time.Second,
		"restore_cache":      3 * time.Second,
		"download_artifacts": 4 * time.Second,
		"step_script":        5 * time.Second,
		"after_script":       6 * time.Second,
		"archive_cache":      7 * time.Second,
		"upload_artifacts":   8 * time.Second,
	})
	expectWrittenAs(t, outcome, stored)
}

func TestAMachinesSlotsAreReadWhole(t *testing.T) {
	stored := read(t, "ledger.json")
	slots := decode[hostagent.SlotTable](t, stored)
	expectEqual(t, slots.Owner, owner)
	expectEqual(t, slots.SlotOf(41), hostagent.Slot{Manager: "first", Job: 41, ConcurrentIDs: concurrentIDs, Until: accepted.Add(time.Hour)})
	expectEqual(t, slots.Reserved(), 1)
	expectWrittenAs(t, slots, stored)
}

func TestTheOperatorsRegistrationsAreReadWhole(t *testing.T) {
	stored := read(t, "book.json")
	registrations := decode[registrar.Registrations](t, stored)
	expectEqual(t, registrations.Current["linux"].Token, "runner-token")
	expectEqual(t, registrations.Current["linux"].RenewAt(), accepted.Add(18*time.Hour))
	expectWrittenAs(t, registrations, stored)
}

func TestAManagersShareOfAQuotaIsReadWhole(t *testing.T) {
	stored := read(t, "share.json")
	share := decode[capacity.Share](t, stored)
	expectEqual(t, share.Held[0].ScopeTraits, capacity.ScopeTraits{PriorityClass: "ci", Terminating: true})
	memory := share.Max[0].Amounts[capacity.Canonical("memory")]
	expectEqual(t, memory.String(), "4Gi")
	expectWrittenAs(t, share, stored)
}
