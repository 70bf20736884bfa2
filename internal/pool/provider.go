package pool

import "context"

// Provider is a group of machines that nothing but this runner's managers scales. It is safe for concurrent use.
type Provider interface {
	// List returns the whole group. A machine that it lacks is taken to be gone.
	List(ctx context.Context) (Listing, error)
	// Create asks for more machines, which turn up in later listings. Even after an error, some may.
	Create(ctx context.Context, count int) error
	// Delete asks for machines to go. One that has gone already is no error.
	Delete(ctx context.Context, ids []string) error
}

// KeyDeliverer is a Provider that can authorize an SSH key on a machine.
type KeyDeliverer interface {
	// DeliverKey is called before each connection.
	DeliverKey(ctx context.Context, id, user, authorizedKey string) error
}

// PendingCanceler is a Provider whose group may keep trying for a machine that it cannot make, where a new order could succeed.
type PendingCanceler interface {
	// CancelPending cancels the machines that Listing.Pending counts.
	CancelPending(ctx context.Context) error
}

// Auditor is a Provider whose group can be set up to delete machines of its own accord.
type Auditor interface {
	// Audit describes each such setting, and what to change.
	Audit(ctx context.Context) (warnings []string, err error)
}

// Listing is a group's machines at one moment.
type Listing struct {
	Instances []Instance
	// Pending counts machines that the group is to create, and that have no id yet.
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
	// NeverReached means that no manager has ever reached it, so no job can be on it.
	NeverReached bool `json:"-"`
}

// mayHaveJobs reports whether some manager could have placed a job on the machine.
func (i Instance) mayHaveJobs() bool { return i.State == StateRunning && !i.NeverReached }
