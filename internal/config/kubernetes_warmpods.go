package config

import (
	"slices"

	"github.com/berth-ci/berth/internal/schedule"
)

// MaxWarmPods bounds the warm pods of one entry or cell, whatever its policies come to.
const MaxWarmPods = 1000

// HasWarmPods reports whether warm pods are wanted at any time.
func (k *Kubernetes) HasWarmPods() bool {
	wantsSome := func(policy ScalingPolicy) bool { return policy.IdleCount > 0 || policy.ScaleFactor > 0 }
	return k.WarmPods > 0 || slices.ContainsFunc(k.WarmPodPolicies, wantsSome)
}

// WarmPodSchedule returns the policies for warm pods, of which the first is warm_pods and covers all times.
func (k *Kubernetes) WarmPodSchedule() []schedule.Policy {
	return scheduledPolicies(slices.Concat([]ScalingPolicy{{IdleCount: k.WarmPods}}, k.WarmPodPolicies))
}

func (l *loader) checkWarmPods(k *Kubernetes) {
	counts := []*int{&k.WarmPods}
	notNegative(l, &k.WarmPods)
	for i := range k.WarmPodPolicies {
		policy := &k.WarmPodPolicies[i]
		l.checkPolicy(policy)
		counts = append(counts, &policy.IdleCount)
	}
	for _, count := range counts {
		if *count > MaxWarmPods {
			l.fail(count, CodeInvalidValue, "must be at most %d", MaxWarmPods)
		}
	}
}
