package status

import (
	"encoding/json"
	"slices"
	"time"
)

const (
	// maxHistoryBytes bounds the ended jobs that a manager remembers. A usual job takes about a thousand.
	maxHistoryBytes = 2 << 20
	// maxName bounds a name that outlasts its job, in bytes. GitLab allows 255 characters in a name.
	maxName = 1024
)

// History remembers the jobs that have ended last. It keeps them as the JSON that is served, so that their size is known.
// The zero value is empty. It is not safe for concurrent use.
type History struct {
	// jobs are oldest first.
	jobs  []encodedJob
	bytes int
	// forgotten is the end of the last job that was dropped.
	forgotten time.Time
}

type encodedJob struct {
	id    int64
	ended time.Time
	json  []byte
}

// Add remembers a job that has ended, and forgets the oldest ones past the bound.
func (h *History) Add(ended JobDetail) {
	ended.Name = Shorten(ended.Name, maxName)
	ended.Stage = Shorten(ended.Stage, maxName)
	encoded, err := json.Marshal(ended)
	if err != nil { // a time in the job's record is past the year 9999
		return
	}
	h.jobs = append(h.jobs, encodedJob{id: ended.ID, ended: ended.Ended, json: encoded})
	h.bytes += len(encoded)
	dropped := 0
	for ; h.bytes > maxHistoryBytes; dropped++ {
		h.bytes -= len(h.jobs[dropped].json)
		h.forgotten = h.jobs[dropped].ended
	}
	clear(h.jobs[:dropped])
	h.jobs = h.jobs[dropped:]
}

// Find returns the jobs with that id, newest first. Jobs of different GitLab instances can share one.
func (h *History) Find(id int64) (found []JobDetail) {
	for _, each := range slices.Backward(h.jobs) {
		var detail JobDetail
		if each.id == id && json.Unmarshal(each.json, &detail) == nil {
			found = append(found, detail)
		}
	}
	return found
}

// Forgotten returns when the last job ended that is no longer remembered, or the zero time if all are.
func (h *History) Forgotten() time.Time { return h.forgotten }

// Lookup is what one manager knows of a job id. It is in /status.json?job=ID.
type Lookup struct {
	// Since is how far back the manager remembers the jobs that have ended.
	Since time.Time   `json:"since"`
	Jobs  []JobDetail `json:"jobs"`
}
