package sizing

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// Key says which jobs are runs of the same job.
type Key struct {
	Project int64
	// Job is a hash of the job's name, and of whether its ref is protected: anybody who can push a branch could make a release's job too small.
	Job string
}

const jobHashSize = 6

// KeyOf returns a job's key. It goes by what GitLab says of the job, and by no variable.
func KeyOf(plan *job.Plan) Key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%t %s", plan.Protected, plan.Record.Name))
	return Key{Project: plan.Record.ConcurrentIDs.ProjectID, Job: hex.EncodeToString(sum[:jobHashSize])}
}

func (k Key) String() string { return strconv.FormatInt(k.Project, 10) + "/" + k.Job }

// ParseKey reads what String wrote.
func ParseKey(text string) (_ Key, ok bool) {
	project, hash, _ := strings.Cut(text, "/")
	id, err := strconv.ParseInt(project, 10, 64)
	return Key{Project: id, Job: hash}, err == nil && len(hash) == 2*jobHashSize
}

// End is how a run ended. The values are stored, and the higher one wins where two managers have seen one run differently.
type End int8

// The ends.
const (
	Succeeded End = iota
	Failed
	Evicted
	OutOfMemory
)

func (e End) isShortage() bool { return e == Evicted || e == OutOfMemory }

func (e End) describe() string {
	if e == Evicted {
		return "was evicted"
	}
	return "ran out of memory"
}

// Run is one job that has ended. A peak that was not measured is 0.
type Run struct {
	JobID int64 `json:"id"`
	// EndedAt is in seconds since 1970.
	EndedAt   int64 `json:"at"`
	MemoryMiB int32 `json:"m,omitempty"`
	MilliCPU  int32 `json:"c,omitempty"`
	End       End   `json:"e,omitempty"`
}

// NewRun returns the run of a job with those peaks and that failure, which is nil for a success. It is false if that says nothing of its size.
func NewRun(jobID int64, peaks job.Peaks, failure *job.Failure, ended time.Time) (_ Run, ok bool) {
	units := func(amount int64) int32 { return int32(min(max(amount, 0), math.MaxInt32)) }
	run := Run{JobID: jobID, EndedAt: ended.Unix(), MilliCPU: units(peaks.MilliCPU)}
	if peaks.MemoryBytes > 0 {
		run.MemoryMiB = units((peaks.MemoryBytes-1)>>20 + 1)
	}
	switch {
	case peaks.OutOfMemory, failure != nil && failure.KnownCause() == job.CauseOutOfMemory:
		run.End = OutOfMemory
	case failure == nil:
		run.End = Succeeded
	case failure.KnownCause() == job.CauseEvicted:
		run.End = Evicted
	default:
		run.End = Failed
	}
	return run, run.IsShortage() || run.MemoryMiB > 0 || run.MilliCPU > 0
}

// IsShortage reports whether the job may have needed more memory than it had.
func (r Run) IsShortage() bool { return r.End.isShortage() }
