// Package pool decides which machines to make and remove. Nothing here does I/O: the packages below it speak to the clouds.
package pool

import "context"

// Provider is a group of machines that nothing but this runner's managers scales. It is safe for concurrent use.
type Provider interface {
	List(ctx context.Context) (Listing, error)
	// Create asks for more machines, which turn up in later listings. Even after an error, some may.
	Create(ctx context.Context, count int) error
	// Delete asks for machines to go. One that has gone already is no error.
	Delete(ctx context.Context, ids []string) error
}

// KeyDeliverer is a Provider that can let an SSH key into a machine. It is called before each connection.
type KeyDeliverer interface {
	DeliverKey(ctx context.Context, id, user, authorizedKey string) error
}

// PendingCanceler is a Provider whose group may keep trying for a machine that it cannot make, where a new order could succeed.
type PendingCanceler interface {
	// CancelPending takes back the machines that Listing.Pending counts.
	CancelPending(ctx context.Context) error
}

// Auditor is a Provider whose group can be set up to delete machines of its own accord.
type Auditor interface {
	// Audit describes each such setting, and what to change.
	Audit(ctx context.Context) (warnings []string, err error)
}

// Listing is all of a group.
type Listing struct {
	Instances []Instance
	// Pending counts machines that the group owes, and that have no id yet.
	Pending int
	// Stalled says why those are not coming, such as a quota or a lack of stock.
	Stalled error
}

// State is the provider's view of a machine. A running one need not answer yet.
type State string

// The states.
const (
	StateCreating State = "creating"
	StateRunning  State = "running"
	// StateDeleting also stands for stopped and preempted.
	StateDeleting State = "deleting"
)

// Instance is a machine as its provider lists it. Only ID and State are sure to be set.
type Instance struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// Address and ExternalAddress are "host" or "host:port".
	Address         string `json:"address"`
	ExternalAddress string `json:"external_address"`
	// HostKey pins the machine's SSH key, as a line of authorized_keys has it.
	HostKey string `json:"host_key"`
	// Reason says why it is being deleted.
	Reason string `json:"reason"`
	// Untouched means that no manager has ever reached it, so no job can be on it.
	Untouched bool `json:"-"`
}

// mayHaveJobs reports whether some manager could have placed a job on the machine.
func (i Instance) mayHaveJobs() bool { return i.State == StateRunning && !i.Untouched }
