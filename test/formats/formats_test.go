// Package formats checks that this release reads what earlier ones stored, and writes what they can read.
// Commit fa41cd7 wrote the files in testdata/v1. Never rewrite them: a new format gets a new folder.
package formats

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
)

const gitlabURL = "https://gitlab.example.com"

var accepted = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// owner is the runner that all the files belong to. Its name is a hash, and so a stored format too.
var owner = job.NewOwner(gitlabURL, 7)

var concurrentIDs = job.ConcurrentIDs{ProjectID: 12, Number: 3, InProject: 2}

func read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "v1", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decode[T any](t *testing.T, data []byte) T {
	t.Helper()
	var value T
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// expectWrittenAs encodes a value that was read from stored. The files set every field, so one that was dropped or renamed shows.
func expectWrittenAs[T any](t *testing.T, value T, stored []byte) {
	t.Helper()
	written, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	expectEqual(t, decode[any](t, written), decode[any](t, stored))
}
