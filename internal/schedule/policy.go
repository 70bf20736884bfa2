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
	// DockerMachine means docker+machine's dialect: its periods have seven fields, and its factor rounds down.
	DockerMachine bool
	// IdleCount is the least spare room.
	IdleCount int
	// ScaleFactor is the spare room for each running job, up to ScaleFactorLimit in all unless that is 0.
	ScaleFactor      float64
	ScaleFactorLimit int
	// IdleTime is how long room stays after it is no longer wanted.
	IdleTime time.Duration
	// Preemptive means that a job is asked for only while there is room for it already.
	Preemptive bool
}

// Wanted returns how much spare room to keep while that many jobs run.
func (p Policy) Wanted(jobs int) int {
	const epsilon = 1e-9 // 0.07 times 100 is a little over 7
	exact := p.ScaleFactor * float64(jobs)
	scaled := int(math.Ceil(exact - epsilon))
	if p.DockerMachine {
		scaled = int(exact + epsilon)
	}
	if p.ScaleFactorLimit > 0 {
		scaled = min(scaled, p.ScaleFactorLimit)
	}
	return max(p.IdleCount, scaled)
}

// Policies is a list of policies with their periods parsed. The last one that covers a moment applies.
type Policies struct {
	list    []Policy
	periods []Periods
}

// NewPolicies parses the periods of each policy.
func NewPolicies(list []Policy) (Policies, error) {
	p := Policies{list: list}
	for _, policy := range list {
		parse := Parse
		if policy.DockerMachine {
			parse = ParseMachine
		}
		periods, err := parse(policy.Periods, policy.Timezone)
		if err != nil {
			return p, err
		}
		p.periods = append(p.periods, periods)
	}
	return p, nil
}

// At returns the policy that applies and its position, or the zero policy and -1.
func (p Policies) At(moment time.Time) (Policy, int) {
	for position, periods := range slices.Backward(p.periods) {
		if periods.Contain(moment) {
			return p.list[position], position
		}
	}
	return Policy{}, -1
}

// Zone returns the time zone of the first policy that has periods, or else the local one.
func (p Policies) Zone() *time.Location {
	for _, periods := range p.periods {
		if len(periods.spans) > 0 {
			return periods.zone
		}
	}
	return time.Local
}

// Reach reports which policies apply at some time in the year from now, and whether no room is kept at some time.
// It checks each minute of the first week, and after that only the moments when a period begins.
func (p Policies) Reach(now time.Time) (applies []bool, empties bool) {
	applies = make([]bool, len(p.list))
	check := func(moment time.Time) {
		policy, position := p.At(moment)
		if policy.IdleCount == 0 {
			empties = true
		}
		if position >= 0 {
			applies[position] = true
		}
	}
	for minute := range 7 * 24 * 60 {
		check(now.Add(time.Duration(minute) * time.Minute))
	}
	for position, periods := range p.periods {
		for hour := 0; hour < 366*24 && !applies[position]; hour++ {
			check(periods.next(now.Add(time.Duration(hour) * time.Hour)))
		}
	}
	return applies, empties
}
