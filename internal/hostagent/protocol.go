package hostagent

import (
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// Messages are lines of JSON. They are private to a release, since a manager brings its own host agent.

const (
	// heartbeatInterval is how often a manager pings its host agent.
	heartbeatInterval = 3 * time.Second
	// silenceTimeout is how long either side waits for a message before it disconnects.
	silenceTimeout = 4 * heartbeatInterval
)

// Op is what a request asks for.
type Op string

// These operations are on the slot table.
const (
	// OpHello is a session's first request. It drops the reservations of the manager's earlier session.
	OpHello Op = "greet"
	// OpPing only asks for the state.
	OpPing Op = "ping"
	// OpReserve holds a slot for a job request, at most until the session ends.
	OpReserve Op = "reserve"
	// OpAssign gives a slot to a job, and counts a use of the machine.
	OpAssign Op = "book"
	// OpTakeOver makes a job's slot the caller's, once it has adopted the job.
	OpTakeOver Op = "take"
	// OpRelease frees a job's slot, or with no job one of the caller's reservations.
	OpRelease Op = "release"
	// OpRetire closes the machine to new jobs, so that it can be deleted. It is refused while any slot is in use.
	OpRetire Op = "retire"
)

// These operations are on jobs that run on the machine itself, rather than in its containers.
const (
	// OpStart starts a job from its plan.
	OpStart Op = "start"
	// OpAdopt takes over the jobs that no host agent watches, with their slots.
	OpAdopt Op = "adopt"
	// OpStop begins to stop a job. Its outcome shows in a later state.
	OpStop Op = "stop"
	// OpRemove deletes the record of a job that has ended.
	OpRemove Op = "remove"
)

// Hello names a manager, and gives the limits that its requests are held to.
type Hello struct {
	Owner   job.Owner
	Manager string
	// Capacity is how many jobs the machine may run at once.
	Capacity int
	// MaxUses is how many jobs it may ever run, or 0 for no limit.
	MaxUses int
}

// Request is a message from the manager.
type Request struct {
	ID    uint64
	Op    Op
	Hello Hello `json:",omitzero"`
	Slot  Slot  `json:",omitzero"`
	// Reserved lets OpAssign use up one of the caller's reservations.
	Reserved bool `json:",omitempty"`
	// Plan is the encoded plan for OpStart.
	Plan []byte `json:",omitempty"`
	// Cause is the outcome that OpStop gives the job.
	Cause *job.Failure `json:",omitempty"`
}

// Report is a message from the host agent. It answers the request with that ID, or with 0 tells of a change.
type Report struct {
	ID      uint64
	Refused bool   `json:",omitempty"`
	Error   string `json:",omitempty"`
	// Records answer OpAdopt, and are those of all jobs that this host agent watches.
	Records []job.Record `json:",omitempty"`
	State   State
	// Now is the machine's clock.
	Now time.Time
}

// State is the machine as a host agent sees it.
type State struct {
	SlotTable
	// Connected are the managers that have a host agent on the machine.
	Connected []string `json:"Living"`
	DiskFull  bool
	// Watched has the jobs that this host agent watches, with the outcomes of those that have ended.
	Watched map[int64]*job.Outcome `json:",omitempty"`
}
