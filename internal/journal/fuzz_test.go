package journal

import (
	"bytes"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// FuzzAFileIsTakenOverOrRemoved puts any content in the file of job 7. An entry that is read from it must survive the next manager too.
func FuzzAFileIsTakenOverOrRemoved(f *testing.F) {
	for _, entry := range []Entry{sampleEntry(7), sampleEntry(7).WithoutLargePayload()} {
		var encoded bytes.Buffer
		if err := entry.Encode(&encoded); err != nil {
			f.Fatal(err)
		}
		f.Add(encoded.Bytes())
	}
	f.Add([]byte(`{"version":2,"record":{"version":1,"id":7,"token":"t","accepted":"2030-01-01T00:00:00+01:00"}}`))
	stateDir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte) {
		files := openIn(t, stateDir)
		must(t, os.WriteFile(files.path(7), content, 0o600))
		for _, entry := range files.Orphans(t.Context()) {
			// After an error, the file must be as it was.
			_ = files.Put(t.Context(), entry)
			files.Release(entry.Record.ID)
			if diff := cmp.Diff([]Entry{entry}, files.Orphans(t.Context()), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("the next manager's orphans (-want +got):\n%s", diff)
			}
			files.Delete(entry.Record.ID)
		}
		wantNoFiles(t, files)
	})
}
