package localjob

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
)

func TestConcurrentIDsFollowTheFoldersAndEachRecordIsReadOnce(t *testing.T) {
	store := open(t)
	want := func(when string, ids ...job.ConcurrentIDs) {
		t.Helper()
		if diff := cmp.Diff(ids, store.UsedConcurrentIDs()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", when, diff)
		}
	}
	dir, err := createJobDir(store.jobDirPath(sampleRecord.ID))
	must(t, err)
	want("before the record is written")
	must(t, dir.writeRecord(sampleRecord))
	want("after that", sampleRecord.ConcurrentIDs)
	must(t, os.Truncate(dir.file(recordFile), 0))
	want("when the record could not be read again", sampleRecord.ConcurrentIDs)
	must(t, dir.remove())
	want("after the job's removal")
}
