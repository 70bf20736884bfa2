package hostagent

import (
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// slotTableVersion is the format that this release writes. Every later release must read it.
const slotTableVersion = 1

// SlotTable is the record of a machine's slots, which all of its host agents share.
type SlotTable struct {
	Version int `json:"version"`
	// Owner is the runner that the machine belongs to.
	Owner job.Owner `json:"owner"`
	// Uses counts the jobs that were ever assigned a slot.
	Uses  int    `json:"uses"`
	Slots []Slot `json:"slots"`
	// IdleSince is when the last job left, or when the first host agent came.
	IdleSince time.Time `json:"idle_since"`
	// Retired means that a manager is about to delete the machine, so no slot is given out any more.
	Retired bool `json:"retired,omitempty"`
}

// Slot is room for one job that is in use: by that job, or with no job by a reservation.
type Slot struct {
	Manager       string            `json:"manager"`
	Job           int64             `json:"job,omitempty"`
	ConcurrentIDs job.ConcurrentIDs `json:"seat,omitzero"`
	// Until is the latest that the job can end.
	Until time.Time `json:"until,omitzero"`
}

// SlotFor returns the slot that a job takes.
func SlotFor(record job.Record) Slot {
	return Slot{Job: record.ID, ConcurrentIDs: record.ConcurrentIDs, Until: record.TokenExpiry().UTC()}
}

// SlotOf returns the job's slot, or the zero slot if it has none.
func (l SlotTable) SlotOf(id int64) Slot {
	if i := slices.IndexFunc(l.Slots, func(slot Slot) bool { return slot.Job == id }); i >= 0 {
		return l.Slots[i]
	}
	return Slot{}
}

// Reserved counts the slots that have no job.
func (l SlotTable) Reserved() (count int) {
	for _, slot := range l.Slots {
		if slot.Job == 0 {
			count++
		}
	}
	return count
}

// Apply carries out one manager's request, and returns false if it is refused. It is given the managers that are connected.
// The first runner to connect owns the machine. Another can take it over only while it has no slot in use and no other manager.
func (l *SlotTable) Apply(from Hello, request Request, connected []string, now time.Time) bool {
	l.dropEndedReservations(from, request.Op, connected)
	unused := len(l.Slots) == 0 && len(connected) <= 1
	if l.Owner == "" || (l.Owner != from.Owner && unused) {
		l.Version = max(l.Version, slotTableVersion)
		l.Owner = from.Owner
		l.IdleSince = now
	}
	if l.Owner != from.Owner {
		return false
	}

	slot := request.Slot
	slot.Manager = from.Manager
	switch request.Op {
	case OpReserve:
		return l.addSlot(from, slot)
	case OpAssign:
		if request.Reserved {
			l.release(Slot{Manager: from.Manager}, connected, now)
		}
		if !l.addSlot(from, slot) {
			return false
		}
		l.Uses++
	case OpTakeOver:
		l.takeOver(slot)
	case OpRelease:
		return l.release(slot, connected, now)
	case OpRetire:
		if len(l.Slots) == 0 {
			l.Retired = true
		}
		return l.Retired
	}
	return true
}

// dropEndedReservations removes the reservations of connections that have closed. A job's slot outlasts its manager's connection.
func (l *SlotTable) dropEndedReservations(from Hello, op Op, connected []string) {
	l.Slots = slices.DeleteFunc(slices.Clone(l.Slots), func(slot Slot) bool {
		disconnected := !slices.Contains(connected, slot.Manager)
		reconnected := op == OpHello && slot.Manager == from.Manager
		return slot.Job == 0 && (disconnected || reconnected)
	})
}

// indexOf returns the position of that slot's job, or with no job of one of its manager's reservations, or else -1.
func (l *SlotTable) indexOf(slot Slot) int {
	return slices.IndexFunc(l.Slots, func(other Slot) bool {
		return other.Job == slot.Job && (slot.Job != 0 || other.Manager == slot.Manager)
	})
}

// takeOver gives a job's slot to a new manager. It ignores the limits, since the job runs already.
func (l *SlotTable) takeOver(slot Slot) {
	if i := l.indexOf(slot); i >= 0 {
		l.Slots[i] = slot
		return
	}
	l.Slots = append(l.Slots, slot)
}

// release frees a slot, and returns false if it belongs to another manager that is connected. Releasing twice is harmless.
func (l *SlotTable) release(slot Slot, connected []string, now time.Time) bool {
	i := l.indexOf(slot)
	if i < 0 {
		return true
	}
	if holder := l.Slots[i].Manager; holder != slot.Manager && slices.Contains(connected, holder) {
		return false
	}
	l.Slots = slices.Delete(l.Slots, i, i+1)
	if slot.Job != 0 {
		l.IdleSince = now
	}
	return true
}

// addSlot takes a free slot, and returns false if there is none within the manager's limits.
func (l *SlotTable) addSlot(from Hello, slot Slot) bool {
	full := len(l.Slots) >= from.Capacity
	usedUp := from.MaxUses > 0 && l.Uses+l.Reserved() >= from.MaxUses
	if l.Retired || full || usedUp {
		return false
	}
	l.Slots = append(l.Slots, slot)
	return true
}
