package localjob

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

// withRunningJobs runs a benchmark on stores of two sizes, all of whose jobs have a manager.
func withRunningJobs(b *testing.B, run func(*testing.B, *Store)) {
	for _, count := range []int{50, 500} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			store, err := Open(Options{StateDir: b.TempDir(), Owner: "owner", Log: slog.New(slog.DiscardHandler)})
			must(b, err)
			for number := range count {
				record := sampleRecord
				record.ID, record.ConcurrentIDs = int64(number+1), job.ConcurrentIDs{Number: number}
				b.Cleanup(addJobDir(b, store, record).unlock)
			}
			b.ReportAllocs()
			run(b, store)
		})
	}
}

// Each new job costs one call.
func BenchmarkUsedConcurrentIDs(b *testing.B) {
	withRunningJobs(b, func(b *testing.B, store *Store) {
		store.UsedConcurrentIDs()
		for b.Loop() {
			store.UsedConcurrentIDs()
		}
	})
}

// Each second costs one call.
func BenchmarkAdoptWithNothingToAdopt(b *testing.B) {
	withRunningJobs(b, func(b *testing.B, store *Store) {
		for b.Loop() {
			if len(store.Adopt()) > 0 {
				b.Fatal("a job was taken from its manager")
			}
		}
	})
}
