package sizing

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
)

// The bounds of a history, under which it fits a Secret.
const (
	// maxRuns is how many runs of each job count.
	maxRuns           = 8
	maxJobsPerProject = 500
	maxJobs           = 5000
	// maxAge is how long a job that does not run is remembered.
	maxAge = 30 * 24 * time.Hour
)

// History holds the recent runs of a runner's jobs. Managers that have seen the same runs have the same history, in whatever order they saw them.
// The zero value is empty. It is not safe for concurrent use.
type History struct {
	projects map[int64]projectHistory
	// jobCount is the number of keys.
	jobCount int
}

// projectHistory has the runs of each Key.Job, in the order of their ends. No list is empty, or changed in place.
type projectHistory map[string][]Run

func lastEnd(runs []Run) int64 { return runs[len(runs)-1].EndedAt }

// Runs returns a job's recent runs, oldest first. They must not be changed.
func (h *History) Runs(key Key) []Run { return h.projects[key.Project][key.Job] }

// Add records a run, and reports whether that has changed the history.
func (h *History) Add(key Key, run Run) (changed bool) {
	changed = h.merge(key, []Run{run})
	h.trim(key.Project)
	return changed
}

// Merge adds the runs of another history, and forgets the jobs that have not run for long.
func (h *History) Merge(other *History, now time.Time) {
	for project, jobs := range other.projects {
		for name, runs := range jobs {
			h.merge(Key{Project: project, Job: name}, runs)
		}
	}
	oldest := now.Add(-maxAge).Unix()
	for project, jobs := range h.projects {
		for name, runs := range jobs {
			if lastEnd(runs) < oldest {
				h.forget(Key{Project: project, Job: name})
			}
		}
	}
	for project := range other.projects {
		h.trim(project)
	}
}

// Equal reports whether two histories have the same runs.
func (h *History) Equal(other *History) bool {
	return maps.EqualFunc(h.projects, other.projects, func(a, b projectHistory) bool { return maps.EqualFunc(a, b, slices.Equal) })
}

func (h *History) merge(key Key, added []Run) (changed bool) {
	if len(added) == 0 {
		return false
	}
	if h.projects == nil {
		h.projects = map[int64]projectHistory{}
	}
	if h.projects[key.Project] == nil {
		h.projects[key.Project] = projectHistory{}
	}
	before, isKnown := h.projects[key.Project][key.Job]
	if !isKnown {
		h.jobCount++
	}
	runs := mergeRuns(before, added)
	h.projects[key.Project][key.Job] = runs
	return !slices.Equal(runs, before)
}

// mergeRuns returns the runs of both lists that ended last. Of two reports of one run, it takes the worse of each figure.
func mergeRuns(a, b []Run) []Run {
	var merged []Run
	all := slices.SortedFunc(slices.Values(slices.Concat(a, b)), func(a, b Run) int { return cmp.Compare(a.JobID, b.JobID) })
	for _, run := range all {
		if len(merged) == 0 || merged[len(merged)-1].JobID != run.JobID {
			merged = append(merged, run)
			continue
		}
		same := &merged[len(merged)-1]
		same.EndedAt = min(same.EndedAt, run.EndedAt)
		same.MemoryMiB = max(same.MemoryMiB, run.MemoryMiB)
		same.MilliCPU = max(same.MilliCPU, run.MilliCPU)
		same.End = max(same.End, run.End)
	}
	slices.SortStableFunc(merged, func(a, b Run) int { return cmp.Compare(a.EndedAt, b.EndedAt) })
	return slices.Clone(merged[max(len(merged)-maxRuns, 0):])
}

// trim keeps to the bounds after a project has grown. The project with the most jobs gives way, so no project can crowd out a smaller one.
func (h *History) trim(grown int64) {
	for len(h.projects[grown]) > maxJobsPerProject {
		h.forget(h.stalestJobOf(grown))
	}
	for h.jobCount > maxJobs {
		largest := slices.MaxFunc(slices.Collect(maps.Keys(h.projects)), func(a, b int64) int {
			return cmp.Or(cmp.Compare(len(h.projects[a]), len(h.projects[b])), cmp.Compare(a, b))
		})
		h.forget(h.stalestJobOf(largest))
	}
}

func (h *History) stalestJobOf(project int64) Key {
	jobs := h.projects[project]
	name := slices.MinFunc(slices.Collect(maps.Keys(jobs)), func(a, b string) int {
		return cmp.Or(cmp.Compare(lastEnd(jobs[a]), lastEnd(jobs[b])), cmp.Compare(a, b))
	})
	return Key{Project: project, Job: name}
}

func (h *History) forget(key Key) {
	h.jobCount--
	delete(h.projects[key.Project], key.Job)
	if len(h.projects[key.Project]) == 0 {
		delete(h.projects, key.Project)
	}
}

// storedHistory is the stable format. Later versions only add fields.
type storedHistory struct {
	Version  int                      `json:"version"`
	Projects map[int64]projectHistory `json:"projects"`
}

// Encode writes the history as JSON.
func (h *History) Encode(to io.Writer) error {
	return json.NewEncoder(to).Encode(storedHistory{Version: 1, Projects: h.projects})
}

// Decode reads what Encode wrote.
func Decode(from io.Reader) (*History, error) {
	var stored storedHistory
	if err := json.NewDecoder(from).Decode(&stored); err != nil {
		return nil, fmt.Errorf("reading the history of jobs' sizes: %w", err)
	}
	history := &History{}
	for project, jobs := range stored.Projects {
		for name, runs := range jobs {
			history.merge(Key{Project: project, Job: name}, runs)
		}
	}
	return history, nil
}
