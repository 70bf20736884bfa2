package cache

import (
	"encoding/gob"
	"io"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/job"
)

// restoredState is what Save needs to know of Restore. Its format is private to a release.
type restoredState struct {
	Snapshots      []snapshotState
	PartlyRestored []job.Cache
}

// snapshotState is a snapshot with exported fields.
type snapshotState struct {
	Object                job.CacheObject
	Base                  version
	BaseFiles, DeltaFiles archive.Index
	Dropped               map[string]bool
	HasDelta              bool
}

// WriteRestored writes what Restore has done, for a job whose caches are saved by another process.
func (c *Caches) WriteRestored(w io.Writer) error {
	state := restoredState{PartlyRestored: c.partlyRestored}
	for _, s := range c.restored {
		state.Snapshots = append(state.Snapshots, snapshotState{s.object, s.base, s.baseFiles, s.deltaFiles, s.dropped, s.hasDelta})
	}
	return gob.NewEncoder(w).Encode(state)
}

// ReadRestored takes the place of Restore in that other process.
func (c *Caches) ReadRestored(r io.Reader) error {
	var state restoredState
	if err := gob.NewDecoder(r).Decode(&state); err != nil {
		return err
	}
	c.partlyRestored = state.PartlyRestored
	for _, s := range state.Snapshots {
		c.restored[s.Object.Location()] = &snapshot{
			object:     s.Object,
			base:       s.Base,
			baseFiles:  s.BaseFiles,
			deltaFiles: s.DeltaFiles,
			dropped:    s.Dropped,
			hasDelta:   s.HasDelta,
		}
	}
	return nil
}
