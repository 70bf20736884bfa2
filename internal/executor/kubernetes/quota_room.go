package kubernetes

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor"
)

// formatQuotas writes the amounts as kubectl does.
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

// Size implements executor.Sized. It is the pod's requests, with all that admission has added.
func (p *placement) Size() executor.Size {
	size := p.size
	if pod := p.lastState(); pod != nil { // an adopted job has only this
		size = size.AtLeast(pod.size.Amounts)
	}
	cpu := size.Amounts[corev1.ResourceRequestsCPU]
	memory := size.Amounts[corev1.ResourceRequestsMemory]
	return executor.Size{MilliCPU: cpu.MilliValue(), MemoryBytes: memory.Value()}
}
