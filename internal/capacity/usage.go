package capacity

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Usage is how one limit stands, in the figures from which Fit follows.
type Usage struct {
	Limit Limit
	// Used is by anybody's pods, and may be above the limit. Free is never negative.
	Used, Free resource.Quantity
	// Headroom is the part of Free that is kept for a rollout of the managers.
	Headroom resource.Quantity
	// Reservation is what a job request needs, and Usual what a job that overrides nothing then takes.
	Reservation, Usual resource.Quantity
	// Held and Waiting add up those of all managers' shares.
	Held, Waiting resource.Quantity
	// Fit is how many more jobs this limit alone allows.
	Fit int
}

// Usage returns the limits that a reservation counts against, with the one that allows the fewest jobs first.
func (v View) Usage(reserved, usual Size) []Usage {
	var all []Usage
	for _, limit := range v.Quotas.LimitsFor(reserved) {
		room := v.Room(limit)
		usage := Usage{
			Limit:       limit,
			Used:        difference(limit.Hard(), room),
			Free:        larger(room, resource.Quantity{}),
			Headroom:    v.HeadroomOf(limit, reserved),
			Reservation: limit.Of(reserved),
			Usual:       limit.Of(usual),
			Held:        limit.Of(v.Shares.total.Held...),
			Waiting:     limit.Of(v.Shares.total.Waiting...),
		}
		usage.Fit = v.fitUnder(limit, reserved, usual)
		all = append(all, usage)
	}
	slices.SortStableFunc(all, func(a, b Usage) int { return cmp.Compare(a.Fit, b.Fit) })
	return all
}
