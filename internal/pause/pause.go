// Package pause records which entries and cells are to take no new jobs.
// It has nothing to do with pause pods, which keep nodes ready.
//
// A pause is stored with the managers, in a file beside their config or in a Lease in their namespace.
// It is never stored where the jobs run, since that place being down is the usual reason for one.
package pause

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"
)

// MaxText is the most characters that each text of a new pause may have.
const MaxText = 500

// Target is an entry, or one of its cells.
type Target struct {
	// Runner is the entry's name, as the status shows it.
	Runner string `json:"runner"`
	// Cell is empty for the whole entry.
	Cell string `json:"cell,omitempty"`
}

func (t Target) String() string {
	if t.Cell == "" {
		return "runner " + t.Runner
	}
	return "cell " + t.Cell + " of runner " + t.Runner
}

// Pause is a stored format, so fields are only ever added.
type Pause struct {
	Target
	// By is who says they made it. Nothing checks that.
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
}

// Validate checks a pause that is about to be stored.
func (p Pause) Validate() error {
	if p.Runner == "" {
		return errors.New("the runner's name is empty")
	}
	for _, field := range []struct{ name, text string }{
		{"the runner's name", p.Runner},
		{"the cell's name", p.Cell},
		{"the name of who pauses", p.By},
		{"the reason", p.Reason},
	} {
		if length := utf8.RuneCountInString(field.text); length > MaxText {
			return fmt.Errorf("%s has %d characters, and may have at most %d", field.name, length, MaxText)
		}
	}
	return nil
}

// Why completes "paused", as in "by maintenance since 2030-01-01 09:00 UTC: a node upgrade".
func (p Pause) Why() string {
	why := "since " + p.Since.UTC().Format("2006-01-02 15:04 MST")
	if p.By != "" {
		why = "by " + p.By + " " + why
	}
	if p.Reason != "" {
		why += ": " + p.Reason
	}
	return why
}

func (p Pause) String() string { return p.Target.String() + " is paused " + p.Why() }

// List is some pauses.
type List []Pause

// Find returns the target's own pause. A cell does not have that of its entry.
func (l List) Find(target Target) (Pause, bool) {
	at := slices.IndexFunc(l, func(p Pause) bool { return p.Target == target })
	if at < 0 {
		return Pause{}, false
	}
	return l[at], true
}

// KeepingSince returns p with the start of the target's pause in the list, if there is one. A new reason does not make a new pause.
func (l List) KeepingSince(p Pause) Pause {
	if earlier, found := l.Find(p.Target); found {
		p.Since = earlier.Since
	}
	return p
}

// Without returns a copy that lacks the target's pause.
func (l List) Without(target Target) List {
	return slices.DeleteFunc(slices.Clone(l), func(p Pause) bool { return p.Target == target })
}
