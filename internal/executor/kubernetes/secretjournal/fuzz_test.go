package secretjournal

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// FuzzAValueIsReadWholeOrRefused replaces any part of a stored entry.
func FuzzAValueIsReadWholeOrRefused(f *testing.F) {
	f.Add([]byte("{\n\"id\": 7}\n"), []byte("Running\n"), uint16(40), uint16(1), []byte{0})
	f.Add([]byte("{}"), []byte{}, uint16(100), uint16(1000), []byte{})
	f.Fuzz(func(t *testing.T, payload, log []byte, at, length uint16, replacement []byte) {
		want := journal.NewEntry(job.Record{Version: job.RecordVersion, ID: 7, Token: "job-token"})
		want.Payload, want.Log = payload, log
		data := compress(want)
		got, err := DecodeEntry(data)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("got %v (-want +got):\n%s", err, diff)
		}
		start := int(at) % len(data)
		got, err = DecodeEntry(slices.Replace(data, start, min(start+int(length), len(data)), replacement...))
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err == nil && diff != "" {
			t.Errorf("the damage was not noticed (-want +got):\n%s", diff)
		}
	})
}

func TestAnEntryOverTheLimitIsRefusedAndNotCutOff(t *testing.T) {
	entry := entryOf(7, 0)
	entry.Payload = make([]byte, maxEntrySize)
	if got, err := DecodeEntry(compress(entry)); err == nil {
		t.Errorf("got %d of the payload's %d bytes", len(got.Payload), len(entry.Payload))
	}
}

func TestAnEntryUnderAnotherJobsIDIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := open(t, kubefake.NewServer(), "manager")
		j.mu.Lock()
		j.secrets["manager"].entries[7] = &storedEntry{data: compress(entryOf(8, 10)), isOrphan: true}
		j.mu.Unlock()
		if orphans := j.Orphans(t.Context()); len(orphans) > 0 || j.Has(7) {
			t.Errorf("it was kept, with the orphans %v", orphans)
		}
	})
}
