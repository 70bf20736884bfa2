package intake

import "time"

const (
	// strikes is how many jobs in a row a cell may fail by its own fault.
	strikes = 3
	// A cell's rest doubles each time that it is set aside again.
	firstRest, longestRest = 15 * time.Second, 5 * time.Minute
)

// health sets a cell aside. After its rest the cell gets one job, the probe, and is back once that has started.
type health struct {
	faults int
	rest   time.Duration
	// until is zero unless the cell is set aside or being probed.
	until   time.Time
	why     string
	probing bool
}

func (h *health) isAside() bool { return !h.until.IsZero() }

func (h *health) admits(now time.Time) bool {
	return !h.isAside() || !h.probing && !now.Before(h.until)
}

// fault reports whether it has set the cell aside. Jobs that fail during a rest were placed before it, and say nothing new.
func (h *health) fault(now time.Time, why string, weight int) bool {
	if now.Before(h.until) {
		return false
	}
	h.faults += weight
	if h.faults < strikes {
		return false
	}
	h.rest = min(max(2*h.rest, firstRest), longestRest)
	h.until = now.Add(h.rest)
	h.why = why
	return true
}

// probePassed leaves the cell one strike, since some faults show only after a start.
func (h *health) probePassed() { *h = health{faults: strikes - 1, rest: h.rest} }

func (h *health) succeeded() {
	if !h.isAside() {
		*h = health{}
	}
}
