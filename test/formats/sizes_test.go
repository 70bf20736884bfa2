package formats

import (
	"bytes"
	"os"
	"testing"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/sizing"
)

func TestAHistoryOfSizesIsReadWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/sizes-v1/history.json")
	if err != nil {
		t.Fatal(err)
	}
	history, err := sizing.Decode(bytes.NewReader(stored))
	if err != nil {
		t.Fatal(err)
	}
	key := sizing.KeyOf(&job.Plan{Record: job.Record{Name: "test", ConcurrentIDs: job.ConcurrentIDs{ProjectID: 7}}})
	expectEqual(t, history.Runs(key), []sizing.Run{
		{JobID: 41, EndedAt: 1893456000, MemoryMiB: 300, MilliCPU: 1500, End: sizing.Succeeded},
		{JobID: 42, EndedAt: 1893456060, End: sizing.OutOfMemory},
	})
	var written bytes.Buffer
	if err := history.Encode(&written); err != nil {
		t.Fatal(err)
	}
	expectEqual(t, written.String(), string(stored))
}
