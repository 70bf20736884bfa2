package quota

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
)

// Room returns how many more jobs fit, and how each limit stands. It makes no call.
func (g *Gate) Room() (room executor.Room) {
	s := g.cache.Snapshot()
	reserved, _ := g.sizes.Choose(s.Quotas)
	if usage := s.Usage(reserved.Size, g.sizes.UsualSize()); len(usage) > 0 {
		room.Jobs = &usage[0].Fit
		room.Bound = "the quota has no room for another job"
		room.Quotas = formatQuotas(usage)
	}
	if reason := g.declines.current(); reason == reasonRefused || reason == capacity.TooLarge {
		room.Broken = "the cluster would not accept a job's pod (" + string(reason) + "); the manager's log says why"
	}
	return room
}

// formatQuotas returns the figures of each limit, written as kubectl does.
func formatQuotas(all []capacity.Usage) (quotas []executor.Quota) {
	unlessZero := func(amount resource.Quantity) string {
		if amount.IsZero() {
			return ""
		}
		return amount.String()
	}
	for _, usage := range all {
		hard := usage.Limit.Hard()
		quotas = append(quotas, executor.Quota{
			Name:        usage.Limit.Quota(),
			Resource:    string(usage.Limit.Resource),
			Hard:        hard.String(),
			Used:        usage.Used.String(),
			Free:        usage.Free.String(),
			Reservation: usage.Reservation.String(),
			Usual:       usage.Usual.String(),
			Headroom:    unlessZero(usage.Headroom),
			Held:        unlessZero(usage.Held),
			Waiting:     unlessZero(usage.Waiting),
		})
	}
	return quotas
}
