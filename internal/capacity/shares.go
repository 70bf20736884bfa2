package capacity

import (
	"iter"
	"maps"
)

// Share is the room that one runner entry of one manager has claimed. Managers of other releases read it.
type Share struct {
	// Max is what the entry may come to hold at once. Room is plentiful when there is enough for the Max of all entries.
	Max Load `json:"most,omitempty"`
	// Held is what no other entry may count on.
	Held Load `json:"held,omitempty"`
	// Waiting is for accepted jobs that have no room yet. New reservations leave it free.
	Waiting Load `json:"waiting,omitempty"`
	// EmptyPolls counts the job requests that brought no job, so that the runner's other managers need not ask as well.
	EmptyPolls int `json:"idle,omitempty"`
}

func (s Share) sameClaims(other Share) bool {
	return s.Max.equal(other.Max) && s.Held.equal(other.Held) && s.Waiting.equal(other.Waiting)
}

// mostNeeded returns what the entry may come to hold, with what its waiting jobs need.
func (s Share) mostNeeded() Load { return s.Max.Plus(s.Waiting...) }

func (s Share) plus(other Share) Share {
	return Share{Max: s.Max.Plus(other.Max...), Held: s.Held.Plus(other.Held...), Waiting: s.Waiting.Plus(other.Waiting...)}
}

func (s Share) minus(other Share) Share {
	return Share{Max: s.Max.Minus(other.Max...), Held: s.Held.Minus(other.Held...), Waiting: s.Waiting.Minus(other.Waiting...)}
}

// Shares holds the shares of a namespace by name, with their sum, so that a decision costs the same however many there are.
// It is never changed in place, and its zero value has none.
type Shares struct {
	byName map[string]Share
	total  Share
}

// ShareChanges has new shares by name, and nil for each that is removed.
type ShareChanges map[string]*Share

// With returns the shares after those changes.
func (s Shares) With(changes ShareChanges) Shares {
	if len(changes) == 0 {
		return s
	}
	next := Shares{byName: make(map[string]Share, len(s.byName)), total: s.total}
	maps.Copy(next.byName, s.byName)
	for name, share := range changes {
		next.total = next.total.minus(s.byName[name])
		delete(next.byName, name)
		if share != nil {
			next.total = next.total.plus(*share)
			next.byName[name] = *share
		}
	}
	return next
}

// Of returns one entry's share, or an empty one and false.
func (s Shares) Of(name string) (Share, bool) {
	share, found := s.byName[name]
	return share, found
}

// All returns the shares by name, in no order.
func (s Shares) All() iter.Seq2[string, Share] { return maps.All(s.byName) }

// Len returns how many entries have a share.
func (s Shares) Len() int { return len(s.byName) }

// Total adds up what all entries claim.
func (s Shares) Total() Share { return s.total }
