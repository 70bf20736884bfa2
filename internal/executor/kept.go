package executor

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/config"
)

// KeptJob is a failed job whose pod or containers have stayed for debugging, after Placement.Remove.
// No manager looks after it and it holds no slot. It is marked in its executor, and any of the runner's managers removes it in Adopt.
type KeptJob[Handle any] struct {
	ID     int64
	Handle Handle
	Until  time.Time
	// HasExited means that its build container has ended, as that does by itself when its time is up.
	HasExited bool
}

// KeptJobsToRemove returns those whose time is up, and the oldest of the others if there are more than the settings allow.
// Settings that keep none leave the others their time, since another cell or manager may have kept them.
func KeptJobsToRemove[Handle any](kept []KeptJob[Handle], settings config.KeepFailedJobs, now time.Time) []KeptJob[Handle] {
	newestFirst := slices.SortedFunc(slices.Values(kept), func(a, b KeptJob[Handle]) int {
		return cmp.Or(b.Until.Compare(a.Until), cmp.Compare(b.ID, a.ID))
	})
	var toRemove []KeptJob[Handle]
	staying := 0
	for _, each := range newestFirst {
		isOverLimit := settings.IsOn() && staying >= settings.MaxJobs()
		if each.HasExited || now.After(each.Until) || isOverLimit {
			toRemove = append(toRemove, each)
		} else {
			staying++
		}
	}
	return toRemove
}
