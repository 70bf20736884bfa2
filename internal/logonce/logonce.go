// Package logonce keeps a lasting problem from being logged on every try.
package logonce

import "time"

// Problem remembers what has been logged of one problem. Its zero value has no reminder. The caller guards it against concurrent use.
type Problem struct {
	// Reminder is how long it takes until the same problem is logged again, or 0 for never.
	Reminder time.Duration

	detail string
	// loggedAt is zero unless the problem has been logged since it last ended.
	loggedAt time.Time
}

// Occurred reports whether to log the problem now: it is new, its detail has changed, or a reminder is due.
// A caller that wants no line for a change passes "".
func (p *Problem) Occurred(detail string) (shouldLog bool) {
	isNew := p.loggedAt.IsZero() || detail != p.detail
	reminderDue := p.Reminder > 0 && time.Since(p.loggedAt) > p.Reminder
	if !isNew && !reminderDue {
		return false
	}
	p.detail = detail
	p.loggedAt = time.Now()
	return true
}

// Ended forgets the problem, and reports whether it had been logged, so that its end deserves a line too.
func (p *Problem) Ended() (wasLogged bool) {
	wasLogged = !p.loggedAt.IsZero()
	p.loggedAt = time.Time{}
	return wasLogged
}
