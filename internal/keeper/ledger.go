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
	// A reservation ends with its manager's connection. A job does not.
	l.Slots = slices.DeleteFunc(slices.Clone(l.Slots), func(slot Slot) bool {
		return slot.Job == 0 && (!slices.Contains(living, slot.Manager) || request.Op == Greet && slot.Manager == from.Manager)
	})
	if l.Owner == "" || l.Owner != from.Owner && len(l.Slots) == 0 && len(living) <= 1 { // nobody has a claim on it
		l.Version, l.Owner, l.IdleSince = max(l.Version, ledgerVersion), from.Owner, now
	}
	if l.Owner != from.Owner {
		return false
	}
	slot := request.Slot
	slot.Manager = from.Manager
	at := slices.IndexFunc(l.Slots, func(other Slot) bool {
		return other.Job == slot.Job && (slot.Job != 0 || other.Manager == slot.Manager)
	})
	switch request.Op {
	case Reserve:
		return l.claim(from, slot)
	case Book:
		if request.Reserved {
			l.Apply(from, Request{Op: Release}, living, now)
		}
		if !l.claim(from, slot) {
			return false
		}
		l.Uses++
	case Take:
		if at < 0 {
			l.Slots = append(l.Slots, slot)
		} else {
			l.Slots[at] = slot
		}
	case Release:
		if at < 0 || l.Slots[at].Manager != from.Manager && slices.Contains(living, l.Slots[at].Manager) {
			return at < 0
		}
		if l.Slots = slices.Delete(l.Slots, at, at+1); slot.Job != 0 {
			l.IdleSince = now
		}
	case Retire:
		l.Retired = l.Retired || len(l.Slots) == 0
		return l.Retired
	}
	return true
}

func (l *Ledger) claim(from Hello, slot Slot) bool {
	if l.Retired || len(l.Slots) >= from.Capacity || from.MaxUses > 0 && l.Uses+l.Reserved() >= from.MaxUses {
		return false
	}
	l.Slots = append(l.Slots, slot)
	return true
}
