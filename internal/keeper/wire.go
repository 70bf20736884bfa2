package keeper

import (
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// Messages are lines of JSON. They are private to a release, since a manager brings its own keeper.

const (
	// Heartbeat is how often a manager speaks. Either side hangs up on silence.
	Heartbeat = 3 * time.Second
	silence   = 4 * Heartbeat
)

// Op is what a request asks for.
type Op string

// These are for the ledger.
const (
	Greet   Op = "greet"
	Ping    Op = "ping"
	Reserve Op = "reserve"
	Book    Op = "book"
	// Take makes a job's slot the caller's, once it has adopted the job.
	Take Op = "take"
	// Release frees a job's slot, or with no job one of the caller's reservations.
	Release Op = "release"
	Retire  Op = "retire"
)

// These are for jobs that run on the machine itself, rather than in its containers.
const (
	Start  Op = "start"
	Adopt  Op = "adopt"
	Stop   Op = "stop"
	Remove Op = "remove"
)

// Hello introduces a manager.
type Hello struct {
	Owner             job.Owner
	Manager           string
	Capacity, MaxUses int
}

// Request is from the manager. The first is a Greet.
type Request struct {
	ID    uint64
	Op    Op
	Hello Hello `json:",omitzero"`
	Slot  Slot  `json:",omitzero"`
	// Reserved lets a Book use up one of the caller's reservations.
	Reserved bool         `json:",omitempty"`
	Plan     []byte       `json:",omitempty"`
	Cause    *job.Failure `json:",omitempty"`
}

// Report answers the request with that ID, or with 0 tells of a change.
type Report struct {
	ID      uint64
	Refused bool   `json:",omitempty"`
	Error   string `json:",omitempty"`
	// Records answer an Adopt, and are those of all jobs that this keeper watches.
	Records []job.Record `json:",omitempty"`
	State   State
	// Now is the machine's clock.
	Now time.Time
}

// State is the machine as its keeper sees it.
type State struct {
	Ledger
	// Living are the managers that are connected.
	Living   []string
	DiskFull bool
	// Watched has the jobs that this keeper watches, with the outcomes of those that have ended.
	Watched map[int64]*job.Outcome `json:",omitempty"`
}
