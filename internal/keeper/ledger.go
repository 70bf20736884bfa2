// Package keeper keeps a machine's books on the machine itself, so that any number of managers can share it, and a new one needs no disk.
// Each manager runs one keeper there, and talks to it over standard input and output.
package keeper

import (
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// ledgerVersion is the format that this release writes. Every later release must read it.
const ledgerVersion = 1

// Ledger is what all keepers of a machine share.
type Ledger struct {
	Version int       `json:"version"`
	Owner   job.Owner `json:"owner"`
	// Uses counts the jobs that were ever booked.
	Uses  int    `json:"uses"`
	Slots []Slot `json:"slots"`
	// IdleSince is when the last job left, or when the first keeper came.
	IdleSince time.Time `json:"idle_since"`
	// Retired means that a manager has claimed every slot, in order to delete the machine.
	Retired bool `json:"retired,omitempty"`
}

// Slot is a job's, or with no job a reservation.
type Slot struct {
	Manager string   `json:"manager"`
	Job     int64    `json:"job,omitempty"`
	Seat    job.Seat `json:"seat,omitzero"`
	// Until is the latest that the job can end.
	Until time.Time `json:"until,omitzero"`
}

// SlotOf returns the zero slot if the job has none.
func (l Ledger) SlotOf(id int64) Slot {
	if i := slices.IndexFunc(l.Slots, func(slot Slot) bool { return slot.Job == id }); i >= 0 {
		return l.Slots[i]
	}
	return Slot{}
}

// Reserved counts the slots that have no job.
func (l Ledger) Reserved() (count int) {
	for _, slot := range l.Slots {
		if slot.Job == 0 {
			count++
		}
	}
	return count
}

// Apply carries out one manager's request, and returns false if it is refused. Living are the managers that are connected.
func (l *Ledger) Apply(from Hello, request Request, living []string, now time.Time) bool {
	l.dropEndedReservations(from, request.Op, living)
	unused := len(l.Slots) == 0 && len(living) <= 1
	if l.Owner == "" || (l.Owner != from.Owner && unused) {
		l.Version = max(l.Version, ledgerVersion)
		l.Owner = from.Owner
		l.IdleSince = now
	}
	if l.Owner != from.Owner {
		return false
	}

	slot := request.Slot
	slot.Manager = from.Manager
	switch request.Op {
	case Reserve:
		return l.claim(from, slot)
	case Book:
		if request.Reserved {
			l.release(Slot{Manager: from.Manager}, living, now)
		}
		if !l.claim(from, slot) {
			return false
		}
		l.Uses++
	case Take:
		l.takeOver(slot)
	case Release:
		return l.release(slot, living, now)
	case Retire:
		if len(l.Slots) == 0 {
			l.Retired = true
		}
		return l.Retired
	}
	return true
}

// dropEndedReservations removes the reservations of connections that have closed. A job's slot outlasts its manager's connection.
func (l *Ledger) dropEndedReservations(from Hello, op Op, living []string) {
	l.Slots = slices.DeleteFunc(slices.Clone(l.Slots), func(slot Slot) bool {
		disconnected := !slices.Contains(living, slot.Manager)
		reconnected := op == Greet && slot.Manager == from.Manager
		return slot.Job == 0 && (disconnected || reconnected)
	})
}

// indexOf returns the position of that slot's job, or with no job of one of its manager's reservations, or else -1.
func (l *Ledger) indexOf(slot Slot) int {
	return slices.IndexFunc(l.Slots, func(other Slot) bool {
		return other.Job == slot.Job && (slot.Job != 0 || other.Manager == slot.Manager)
	})
}

// takeOver gives a job's slot to a new manager. It ignores the limits, since the job runs already.
func (l *Ledger) takeOver(slot Slot) {
	if i := l.indexOf(slot); i >= 0 {
		l.Slots[i] = slot
		return
	}
	l.Slots = append(l.Slots, slot)
}

// release frees a slot, and returns false if it belongs to another manager that is connected. Releasing twice is harmless.
func (l *Ledger) release(slot Slot, living []string, now time.Time) bool {
	i := l.indexOf(slot)
	if i < 0 {
		return true
	}
	if holder := l.Slots[i].Manager; holder != slot.Manager && slices.Contains(living, holder) {
		return false
	}
	l.Slots = slices.Delete(l.Slots, i, i+1)
	if slot.Job != 0 {
		l.IdleSince = now
	}
	return true
}

func (l *Ledger) claim(from Hello, slot Slot) bool {
	full := len(l.Slots) >= from.Capacity
	usedUp := from.MaxUses > 0 && l.Uses+l.Reserved() >= from.MaxUses
	if l.Retired || full || usedUp {
		return false
	}
	l.Slots = append(l.Slots, slot)
	return true
}
