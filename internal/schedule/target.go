package schedule

import "time"

// Target is the amount of spare room to keep over time, under a list of policies.
type Target struct {
	policies Policies
	limit    int

	// count was last needed at neededAt, under a policy with that idle time.
	count    int
	neededAt time.Time
	idleTime time.Duration
}

// NewTarget returns a target that never passes the limit, unless that is 0.
func NewTarget(list []Policy, limit int) (*Target, error) {
	policies, err := NewPolicies(list)
	return &Target{policies: policies, limit: limit}, err
}

// At returns how much to keep now, beside that many jobs. It grows at once, and shrinks only after the idle time.
func (t *Target) At(now time.Time, jobs int) int {
	policy, position := t.policies.At(now)
	if position >= 0 {
		t.idleTime = policy.IdleTime
	}
	wanted := policy.Wanted(jobs)
	if t.limit > 0 {
		wanted = min(wanted, t.limit)
	}
	if wanted >= t.count || now.Sub(t.neededAt) >= t.idleTime {
		t.count = wanted
		t.neededAt = now
	}
	return t.count
}
