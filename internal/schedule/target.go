package schedule

import (
	"math"
	"slices"
	"time"
)

// Policy says how much spare room is kept during some periods.
type Policy struct {
	Periods  []string
	Timezone string
	// IdleCount is the least. ScaleFactor asks for that many for each job, up to ScaleFactorLimit unless that is 0.
	IdleCount        int
	ScaleFactor      float64
	ScaleFactorLimit int
	// IdleTime is how long room stays after it is no longer wanted.
	IdleTime time.Duration
}

func (p Policy) wanted(jobs int) int {
	scaled := int(math.Ceil(p.ScaleFactor * float64(jobs)))
	if p.ScaleFactorLimit > 0 {
		scaled = min(scaled, p.ScaleFactorLimit)
	}
	return max(p.IdleCount, scaled)
}

// Target follows a list of policies, of which the last that covers the present applies.
type Target struct {
	policies []Policy
	periods  []Periods
	most     int

	// count was last needed at neededAt, under a policy with that idle time.
	count    int
	neededAt time.Time
	idleTime time.Duration
}

// NewTarget takes a most of 0 for no cap.
func NewTarget(policies []Policy, most int) (*Target, error) {
	t := &Target{policies: policies, most: most}
	for _, policy := range policies {
		periods, err := Parse(policy.Periods, policy.Timezone)
		if err != nil {
			return nil, err
		}
		t.periods = append(t.periods, periods)
	}
	return t, nil
}

// At returns how much to keep now, beside that many jobs. It grows at once, and shrinks only after the idle time.
func (t *Target) At(now time.Time, jobs int) int {
	wanted := 0
	for i, periods := range slices.Backward(t.periods) {
		if periods.Contain(now) {
			wanted, t.idleTime = t.policies[i].wanted(jobs), t.policies[i].IdleTime
			break
		}
	}
	if t.most > 0 {
		wanted = min(wanted, t.most)
	}
	if wanted >= t.count || now.Sub(t.neededAt) >= t.idleTime {
		t.count, t.neededAt = wanted, now
	}
	return t.count
}
