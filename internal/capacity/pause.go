package capacity

import "math"

// A job preempts a pause pod only once admission has let it in. So in a quota that counts both,
// each pause pod needs room for itself and for the job that is to take its place.

// SharedLimits returns the limits that count both pause pods and jobs.
func (all Quotas) SharedLimits(pause, job Size) []Limit {
	var shared []Limit
	for _, limit := range all.LimitsFor(pause) {
		if forJob := limit.Of(job); !forJob.IsZero() {
			shared = append(shared, limit)
		}
	}
	return shared
}

// MaxPausePods returns how many pause pods fit the limit, with their jobs, when nothing else uses it.
func (l Limit) MaxPausePods(pause, job Size) int { return quotient(l.Hard(), l.Of(pause, job)) }

// RoomForPausePods returns how many pause pods fit beside all else that runs now, including the kept ones that exist already.
func (all Quotas) RoomForPausePods(pause, job Size, kept int) int {
	room := math.MaxInt
	for _, limit := range all.SharedLimits(pause, job) {
		free := difference(limit.Hard(), limit.quota.used[limit.Resource])
		room = min(room, quotient(sum(free, times(limit.Of(pause), kept)), limit.Of(pause, job)))
	}
	return room
}
