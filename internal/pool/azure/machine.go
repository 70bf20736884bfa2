package azure

import (
	"fmt"
	"strings"

	"github.com/berth-ci/berth/internal/pool"
)

// machine is a virtual machine of the scale set, with its instance view.
type machine struct {
	// ID is its path in Azure, and InstanceID its number in the scale set.
	ID, Name, InstanceID string
	Properties           struct {
		VMID, ProvisioningState string
		InstanceView            struct{ Statuses []status }
	}
}

// status has a code such as "PowerState/running" or "ProvisioningState/failed/AllocationFailed".
type status struct{ Code, Message string }

// poolID returns "name/unique id". The name alone will not do, since Azure may give a new machine the number of a deleted one.
func (m machine) poolID() string { return m.Name + "/" + m.Properties.VMID }

func (m machine) provisioningIs(state string) bool {
	return strings.EqualFold(m.Properties.ProvisioningState, state)
}

// status returns the one whose code has that prefix, without the prefix. It is the zero value if there is none.
func (m machine) status(prefix string) status {
	for _, each := range m.Properties.InstanceView.Statuses {
		if rest, found := strings.CutPrefix(each.Code, prefix); found {
			return status{Code: rest, Message: each.Message}
		}
	}
	return status{}
}

func (m machine) failure() status { return m.status("ProvisioningState/failed/") }

// state returns the machine's state, and for one that is of no more use, the reason.
// A failed machine that runs is not given up: a failed extension or update leaves its jobs running.
func (m machine) state(hasRun bool) (state pool.State, reason string) {
	power := m.status("PowerState/").Code
	failure := m.failure()
	isOff := power == "stopping" || power == "stopped"
	isDeallocated := power == "deallocating" || power == "deallocated"
	neverStarted := power == "" && !hasRun
	switch {
	case m.provisioningIs("Deleting"):
		return pool.StateDeleting, "Azure is deleting it, as it does after a spot eviction"
	case m.provisioningIs("Creating"): // even if it runs, since its extensions may still be installing Docker
		return pool.StateCreating, ""
	case failure.Code != "" && (isOff || isDeallocated || neverStarted):
		return pool.StateDeleting, failure.Code + ": " + failure.Message
	case isDeallocated:
		return pool.StateDeleting, "Azure has deallocated it, as it does after a spot eviction"
	case isOff:
		return pool.StateDeleting, "it was shut down"
	}
	return pool.StateRunning, ""
}

// allocationError returns why Azure had no hardware for the machine, or nil.
// Such codes are AllocationFailed, ZonalAllocationFailed and OverconstrainedAllocationRequest.
func (m machine) allocationError() error {
	failure := m.failure()
	if !strings.Contains(failure.Code, "Allocation") {
		return nil
	}
	return fmt.Errorf("%s: %s", failure.Code, failure.Message)
}
