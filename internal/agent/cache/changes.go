package cache

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
)

const (
	// maxDeltaShare is the part of its base, as a divisor, that a delta may add to a restore. So may the base's deleted files.
	maxDeltaShare = 4
	// maxBaseAge keeps a lifecycle rule from removing a base that is in use: such a rule counts from an object's last write.
	maxBaseAge = 3 * 24 * time.Hour
)

// changes is all that differs from a base.
type changes struct {
	// names are the sorted entries that a delta must hold, and dropped are those of the base that it replaces or deletes.
	names   []string
	dropped map[string]bool
	// size is that of the named files, and totalSize that of all the cache's files.
	size, totalSize int64
	// removedSize is how much of the base's content has nothing in its place.
	removedSize int64
}

// changesSinceBase adds a job's changes to those of the delta that it restored.
func changesSinceBase(restored *snapshot, diff archive.Diff) changes {
	sizes := map[string]int64{}
	for name, state := range restored.deltaFiles {
		if !diff.Removed[name] {
			sizes[name] = state.Size
		}
	}
	for name := range diff.Touched {
		sizes[name] = 0
	}
	maps.Copy(sizes, diff.Changed)

	c := changes{names: slices.Sorted(maps.Keys(sizes)), dropped: map[string]bool{}}
	for _, size := range sizes {
		c.size += size
	}
	c.totalSize = c.size
	for name, state := range restored.baseFiles {
		newSize, isReplaced := sizes[name]
		if isReplaced || restored.dropped[name] || diff.Removed[name] {
			c.dropped[name] = true
			c.removedSize += max(state.Size-newSize, 0)
		} else {
			c.totalSize += state.Size
		}
	}
	return c
}

// maxDeltaSize returns how large a delta of these changes may be, or 0 if a new base is better anyway.
// The limit, unless it is 0, is for the base and the delta together.
func (c changes) maxDeltaSize(base version, limit int64, now time.Time) int64 {
	size := base.Size / maxDeltaShare
	isOld := !base.Written.IsZero() && now.Sub(base.Written) > maxBaseAge
	if base.ID == "" || isOld || c.size > c.totalSize/2 || c.removedSize > size {
		return 0
	}
	if limit > 0 {
		return max(min(size, limit-base.Size), 0)
	}
	return size
}
