package formats

import (
	"bytes"
	"os"
	"testing"

	"github.com/berth-ci/berth/internal/executor/kubernetes/secretjournal"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// The files in testdata/journal-v1 are version 1 of a journal's entry.
func readEntry(t *testing.T, name string, decode func([]byte) (journal.Entry, error)) (journal.Entry, []byte) {
	t.Helper()
	stored, err := os.ReadFile("testdata/journal-v1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	entry, err := decode(stored)
	if err != nil {
		t.Fatal(err)
	}
	return entry, stored
}

func expectEncodedAs(t *testing.T, entry journal.Entry, stored []byte) {
	t.Helper()
	var written bytes.Buffer
	if err := entry.Encode(&written); err != nil {
		t.Fatal(err)
	}
	expectEqual(t, written.String(), string(stored))
}

func TestAJobInAJournalIsReadWhole(t *testing.T) {
	entry, stored := readEntry(t, "waiting", journal.Decode)
	expectEqual(t, entry.Record.Accepted, accepted)
	expectEqual(t, entry.Failovers, 2)
	expectEqual(t, string(entry.Log), "Waiting for quota...\n")
	expectEqual(t, entry.RootCA, "a certificate")
	payload, err := gitlab.DecodePayload(entry.Payload)
	if err != nil {
		t.Fatal(err)
	}
	expectEqual(t, payload.Steps[0].Script, gitlab.Script{"make"})
	expectEncodedAs(t, entry, stored)

	inSecret, _ := readEntry(t, "waiting.gz", secretjournal.DecodeEntry)
	expectEqual(t, inSecret, entry)
}

func TestAFailureInAJournalIsReadWhole(t *testing.T) {
	entry, stored := readEntry(t, "failed", journal.Decode)
	expectEqual(t, entry.Record.Token, "job-token")
	expectEqual(t, entry.Failure, &job.Failure{Reason: gitlab.SystemFailure, Cause: job.CauseEvicted, Message: "the job's pod was evicted"})
	expectEncodedAs(t, entry, stored)
}
