package schedule

import "time"

// Target follows a list of policies.
type Target struct {
	policies Policies
	most     int

	// count was last needed at neededAt, under a policy with that idle time.
	count    int
	neededAt time.Time
	idleTime time.Duration
}

// NewTarget takes a most of 0 for no cap.
func NewTarget(list []Policy, most int) (*Target, error) {
	policies, err := NewPolicies(list)
	return &Target{policies: policies, most: most}, err
}

// At returns how much to keep now, beside that many jobs. It grows at once, and shrinks only after the idle time.
func (t *Target) At(now time.Time, jobs int) int {
	policy, position := t.policies.At(now)
	if position >= 0 {
		t.idleTime = policy.IdleTime
	}
	wanted := policy.Wanted(jobs)
	if t.most > 0 {
		wanted = min(wanted, t.most)
	}
	if wanted >= t.count || now.Sub(t.neededAt) >= t.idleTime {
		t.count = wanted
		t.neededAt = now
	}
	return t.count
}
