package manager

import "time"

const (
	// breakerThreshold is how many jobs in a row must fail by a cell's fault to open its circuit breaker.
	breakerThreshold = 3
	// The cooldown doubles each time that the breaker opens again, within these bounds.
	minCooldown = 15 * time.Second
	maxCooldown = 5 * time.Minute
)

// circuitBreaker keeps jobs away from a cell that keeps failing them. The status calls such a cell "set aside".
// After the cooldown it admits one job, the probe, and it closes once that job has started.
type circuitBreaker struct {
	failures int
	cooldown time.Duration
	// openUntil is the end of the cooldown. It is zero while the breaker is closed.
	openUntil time.Time
	// reason says why the breaker is open.
	reason string
	// probing is true while a request or job is the probe.
	probing bool
}

// isOpen is true during the cooldown, and after it until a probe has succeeded.
func (b *circuitBreaker) isOpen() bool { return !b.openUntil.IsZero() }

func (b *circuitBreaker) isCoolingDown(now time.Time) bool { return now.Before(b.openUntil) }

// admits reports whether the cell may be given a job.
func (b *circuitBreaker) admits(now time.Time) bool {
	if !b.isOpen() {
		return true
	}
	return !b.isCoolingDown(now) && !b.probing
}

// recordFailure counts weight failures, and reports whether that has opened the breaker.
// It ignores failures during the cooldown, since those jobs were placed before it.
func (b *circuitBreaker) recordFailure(now time.Time, reason string, weight int) (opened bool) {
	if b.isCoolingDown(now) {
		return false
	}
	b.failures += weight
	if b.failures < breakerThreshold {
		return false
	}
	b.cooldown = min(max(2*b.cooldown, minCooldown), maxCooldown)
	b.openUntil = now.Add(b.cooldown)
	b.reason = reason
	return true
}

// recordProbeSuccess closes the breaker. One more failure opens it again, since some faults show only after a job has started.
func (b *circuitBreaker) recordProbeSuccess() {
	*b = circuitBreaker{failures: breakerThreshold - 1, cooldown: b.cooldown}
}

// recordSuccess forgets the failures of a closed breaker. Only a probe closes an open one.
func (b *circuitBreaker) recordSuccess() {
	if !b.isOpen() {
		*b = circuitBreaker{}
	}
}
