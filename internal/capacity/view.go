package capacity

import (
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/api/resource"
)

// View is what a manager knows of a namespace at one moment. Its parts come from watches that have no order between them.
type View struct {
	Quotas Quotas
	// Pods is the sum of all pods that are seen, whoever's they are.
	Pods Load
	// Version is the resource version that the watch of job pods has reached.
	Version uint64
	// WarmPods is the part of Pods that waits for a job. It counts as room, since a job takes such a pod or has it deleted.
	WarmPods Load
	// OtherPods is the part of Pods that is neither a job's nor a warm pod.
	OtherPods Load
	// Headroom is the pods that a rollout of the managers would add.
	Headroom Load
	// Shares are the claims of the managers that are alive.
	Shares Shares
	// Fence is the resource version of the newest pod that the shares no longer cover. Version must reach it before room is granted.
	Fence uint64
}

// room returns what is left of a limit once the unseen pods have come into view. It goes by the larger of the quota's status
// and the sum of the pods: the status can fall back just after an admission, and the pods may be behind it.
func (v View) room(limit Limit, unseen Load) resource.Quantity {
	used, known := limit.quota.used[limit.Resource]
	if !known { // admission refuses all until it is
		return resource.Quantity{}
	}
	unused := difference(limit.Hard(), larger(used, sum(limit.Of(v.Pods...), limit.Of(unseen...))))
	return sum(unused, limit.Of(v.WarmPods...))
}

// keepingWarmPods returns the view in which warm pods stay, so that its room is what admission would grant right now.
func (v View) keepingWarmPods() View {
	v.WarmPods = nil
	return v
}

// Room returns what is left of a limit, before any reservation.
func (v View) Room(limit Limit) resource.Quantity { return v.room(limit, nil) }

// roomFor returns what such a job may use of a limit, which is the room less the headroom.
func (v View) roomFor(job Size, limit Limit, unseen Load) resource.Quantity {
	return difference(v.room(limit, unseen), v.HeadroomOf(limit, job))
}

// Fit returns how many more jobs of the usual size would be taken, if each first needs that reservation. It is false with no limit.
func (v View) Fit(reserved, usual Size) (int, bool) {
	limits := v.Quotas.LimitsFor(reserved)
	fit := math.MaxInt
	for _, limit := range limits {
		fit = min(fit, v.fitUnder(limit, reserved, usual))
	}
	return fit, len(limits) > 0
}

// fitUnder is Fit for one limit alone.
func (v View) fitUnder(limit Limit, reserved, usual Size) int {
	spare := difference(v.roomFor(reserved, limit, nil), limit.Of(reserved))
	if spare.Sign() < 0 {
		return 0
	}
	return 1 + quotient(spare, limit.Of(usual))
}

// WithoutPods returns the view as it would be with no pod in the namespace.
func (v View) WithoutPods() (empty View) {
	for _, quota := range v.Quotas {
		quota.used = quota.hard.DeepCopy()
		for name := range quota.used {
			quota.used[name] = resource.Quantity{}
		}
		empty.Quotas = append(empty.Quotas, quota)
	}
	return empty
}

// Lags reports whether the quotas' status disagrees with the pods in view, on a limit that such pods count against.
func (v View) Lags(sizes ...Size) bool {
	for _, limit := range v.Quotas.LimitsFor(sizes...) {
		if !limit.countsObjects() && !limit.Of(v.Pods...).Equal(limit.quota.used[limit.Resource]) {
			return true
		}
	}
	return false
}

// Reason is why there is no room. Metrics have it as a label.
type Reason string

// The reasons.
const (
	// Full means that pods use the room.
	Full Reason = "quota_full"
	// Reserved means that the rest is held for other job requests.
	Reserved Reason = "reserved"
	// JobWaiting means that the rest is needed by an accepted job that is waiting.
	JobWaiting Reason = "job_waiting"
	// TooLarge means that the pod exceeds the whole quota.
	TooLarge Reason = "too_large"
	// ViewBehind means that pods which were just created are not in view yet.
	ViewBehind Reason = "view_behind"
)

// Shortage is an error that says what there is too little of.
type Shortage struct {
	Reason Reason
	// The rest is zero for ViewBehind.
	Limit      Limit
	Need, Room resource.Quantity
	// Headroom is free, but is no part of Room.
	Headroom resource.Quantity
}

// Shortfall returns how much is missing.
func (s *Shortage) Shortfall() resource.Quantity { return difference(s.Need, s.Room) }

func (s *Shortage) Error() string {
	need := s.Need
	hard := s.Limit.Hard()
	short := s.Shortfall()
	switch s.Reason {
	case ViewBehind:
		return "pods that were just created are not in view yet"
	case TooLarge:
		return fmt.Sprintf("the pod needs %s of %s, and quota %s allows %s in all", &need, s.Limit.Resource, s.Limit.Quota(), &hard)
	}
	text := fmt.Sprintf("the pod needs %s of %s, and quota %s (%s) is short by %s", &need, s.Limit.Resource, s.Limit.Quota(), &hard, &short)
	if headroom := s.Headroom; !headroom.IsZero() {
		text += fmt.Sprintf(", with %s kept free for a rollout of the managers", &headroom)
	}
	return text
}

// demand is what needs room before a new job, other than the pods in view.
type demand struct{ unseen, held, waiting Load }

// shortage returns why a pod of that size does not fit beside the others' demand, or nil.
func (v View) shortage(size Size, others demand) *Shortage {
	if tooLarge := v.Quotas.Exceeded(size); tooLarge != nil {
		return tooLarge
	}
	limits := v.Quotas.LimitsFor(size)
	for _, step := range []struct {
		reason Reason
		taken  Load
	}{
		{Full, nil},
		{Reserved, others.held},
		{JobWaiting, others.held.Plus(others.waiting...)},
	} {
		for _, limit := range limits {
			need := limit.Of(size)
			room := difference(v.roomFor(size, limit, others.unseen), limit.Of(step.taken...))
			if exceeds(need, room) {
				return &Shortage{Reason: step.reason, Limit: limit, Need: need, Room: room, Headroom: v.HeadroomOf(limit, size)}
			}
		}
	}
	return nil
}
