package journal

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sampleEntry(jobID int64) Entry {
	entry := NewEntry(job.Record{Version: job.RecordVersion, ID: jobID, Token: "job-token", Name: "deploy hunter2", Masks: []string{"hunter2"}})
	entry.Log = []byte("Running with berth\n")
	entry.Payload = []byte("{\n\"id\": 7}\n")
	return entry
}

func openIn(t *testing.T, stateDir string) *Files {
	t.Helper()
	files, err := OpenFiles(FilesOptions{StateDir: stateDir, Owner: "0123456789", Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(files.Close)
	return files
}

func wantOrphans(t *testing.T, files *Files, want ...Entry) {
	t.Helper()
	if diff := cmp.Diff(want, files.Orphans(t.Context())); diff != "" {
		t.Errorf("the orphans (-want +got):\n%s", diff)
	}
}

func wantNoFiles(t *testing.T, files *Files) {
	t.Helper()
	if left, err := os.ReadDir(files.dir); err != nil || len(left) > 0 {
		t.Errorf("the folder has %v (%v)", left, err)
	}
}

func TestAnEntryWithoutItsPayloadHoldsNoMaskedValue(t *testing.T) {
	var encoded bytes.Buffer
	must(t, sampleEntry(7).WithoutLargePayload().Encode(&encoded))
	if strings.Contains(encoded.String(), "hunter2") {
		t.Errorf("got %s", &encoded)
	}
}

func TestALaterReleasesEntryCanStillBeFailed(t *testing.T) {
	entry, err := Decode([]byte(`{"version": 2, "record": {"version": 1, "id": 7, "token": "job-token"}, "log": {"parts": 3}}` + "\nanything"))
	must(t, err)
	if entry.Record.Token != "job-token" || entry.Payload != nil || !strings.Contains(entry.Failure.Message, "earlier release") {
		t.Errorf("got %+v", entry)
	}
}

func TestAnEntryHasOneManagerAtATime(t *testing.T) {
	dir := t.TempDir()
	first, second := openIn(t, dir), openIn(t, dir)
	must(t, first.Put(t.Context(), sampleEntry(7)))
	must(t, first.Put(t.Context(), sampleEntry(8)))
	wantOrphans(t, first)
	wantOrphans(t, second)
	second.Delete(7)

	first.Release(7)
	wantOrphans(t, second, sampleEntry(7))
	wantOrphans(t, first)
	first.Close()
	wantOrphans(t, second, sampleEntry(8))

	second.Delete(7)
	second.Delete(8)
	wantNoFiles(t, second)
}

func TestOnlyTheManagersUserCanReadAnEntry(t *testing.T) {
	files := openIn(t, t.TempDir())
	must(t, files.Put(t.Context(), sampleEntry(7)))
	for _, path := range []string{files.dir, files.path(7)} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
	}
}

func TestAnEntryThatIsBeingRewrittenOrDeletedIsNeverClaimed(t *testing.T) {
	dir := t.TempDir()
	owner, other := openIn(t, dir), openIn(t, dir)
	var (
		done    atomic.Bool
		claimer sync.WaitGroup
	)
	claimer.Go(func() {
		for !done.Load() {
			wantOrphans(t, other)
		}
	})
	for range 200 {
		must(t, owner.Put(t.Context(), sampleEntry(7)))
		must(t, owner.Put(t.Context(), sampleEntry(7)))
		owner.Delete(7)
	}
	done.Store(true)
	claimer.Wait()
}

func TestDamagedAndAbandonedFilesAreRemoved(t *testing.T) {
	files := openIn(t, t.TempDir())
	must(t, os.WriteFile(files.path(7), nil, 0o600))
	unfinished := filepath.Join(files.dir, "unfinished-1")
	must(t, os.WriteFile(unfinished, nil, 0o600))
	wantOrphans(t, files)

	must(t, os.Chtimes(unfinished, time.Time{}, time.Now().Add(-2*unfinishedFileAge)))
	wantOrphans(t, files)
	wantNoFiles(t, files)
}
