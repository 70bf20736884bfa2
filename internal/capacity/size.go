// Package capacity decides whether a namespace's quotas have room for a job, and what a manager must publish
// before it relies on that. Nothing here does I/O. docs/capacity.md explains the protocol.
package capacity

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
)

// ScopeTraits are the properties of a pod that a quota's scopes select by.
type ScopeTraits struct {
	PriorityClass          string `json:"priorityClass,omitempty"`
	Terminating            bool   `json:"terminating,omitempty"`
	BestEffort             bool   `json:"bestEffort,omitempty"`
	CrossNamespaceAffinity bool   `json:"crossNamespaceAffinity,omitempty"`
}

// Size is what admission charges for one or more pods with the same traits. Its amounts are never changed in place.
type Size struct {
	ScopeTraits
	// Amounts go by the names that quotas use, after Canonical.
	Amounts corev1.ResourceList `json:"amounts"`
}

// The counts of what a job creates. Unlike "pods", that of pods includes those that have ended.
const (
	podCount    corev1.ResourceName = "count/pods"
	SecretCount corev1.ResourceName = "count/secrets"
	BudgetCount corev1.ResourceName = "count/poddisruptionbudgets.policy"
)

const (
	requests = corev1.DefaultResourceRequestsPrefix
	limits   = "limits."
)

var computeResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

// Canonical returns the one name for a resource that a quota can spell in two ways.
func Canonical(name corev1.ResourceName) corev1.ResourceName {
	switch {
	case name == corev1.ResourceSecrets:
		return SecretCount
	case slices.Contains(computeResources, name), strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		return requests + name
	}
	return name
}

// SizeOf returns what a pod counts for, together with one of each of those other objects.
func SizeOf(pod *corev1.Pod, objects ...corev1.ResourceName) Size {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	amounts := corev1.ResourceList{podCount: one}
	for _, name := range objects {
		amounts[name] = one
	}
	// A pod that is being deleted counts for a while longer. That is left to the quota's status, since on a lost node it never goes.
	if isActive(pod) {
		amounts[corev1.ResourcePods] = one
		options := podresource.PodResourcesOptions{UseStatusResources: true}
		for name, amount := range podresource.PodRequests(pod, options) {
			amounts[requests+name] = amount
		}
		for name, amount := range podresource.PodLimits(pod, options) {
			if slices.Contains(computeResources, name) {
				amounts[limits+name] = amount
			}
		}
	}
	return Size{traitsOf(&pod.Spec), withoutZeros(amounts)}
}

func isActive(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed && pod.DeletionTimestamp == nil
}

func traitsOf(spec *corev1.PodSpec) ScopeTraits {
	return ScopeTraits{
		PriorityClass:          spec.PriorityClassName,
		Terminating:            spec.ActiveDeadlineSeconds != nil,
		BestEffort:             isBestEffort(spec),
		CrossNamespaceAffinity: crossesNamespaces(spec.Affinity),
	}
}

func isBestEffort(spec *corev1.PodSpec) bool {
	asks := func(wants corev1.ResourceRequirements) bool {
		return !wants.Requests.Cpu().IsZero() || !wants.Requests.Memory().IsZero() || !wants.Limits.Cpu().IsZero() || !wants.Limits.Memory().IsZero()
	}
	return (spec.Resources == nil || !asks(*spec.Resources)) &&
		!slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool { return asks(c.Resources) })
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	var terms []corev1.PodAffinityTerm
	add := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		terms = append(terms, required...)
		for _, weighted := range preferred {
			terms = append(terms, weighted.PodAffinityTerm)
		}
	}
	if affinity != nil && affinity.PodAffinity != nil {
		add(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity != nil && affinity.PodAntiAffinity != nil {
		add(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}

// AtLeast returns the size with each amount raised to the floor's.
func (s Size) AtLeast(floor corev1.ResourceList) Size {
	return Size{s.ScopeTraits, combine(s.Amounts, floor, larger)}
}

// With returns the size with those amounts in place of its own.
func (s Size) With(amounts corev1.ResourceList) Size {
	return Size{s.ScopeTraits, combine(s.Amounts, amounts, func(_, replacement resource.Quantity) resource.Quantity { return replacement })}
}

// Times returns the size of n such pods.
func (s Size) Times(n int) Size {
	return Size{s.ScopeTraits, combine(s.Amounts, s.Amounts, func(amount, _ resource.Quantity) resource.Quantity { return times(amount, n) })}
}

// Equal reports whether two sizes have the same traits and values, however these are written.
func (s Size) Equal(other Size) bool {
	return s.ScopeTraits == other.ScopeTraits && maps.EqualFunc(s.Amounts, other.Amounts, resource.Quantity.Equal)
}

// Load is any number of pods, with one Size for each set of traits. It is never changed in place.
type Load []Size

// Plus returns the load with those pods added.
func (l Load) Plus(sizes ...Size) Load { return l.combine(sizes, sum) }

// Minus returns the load without those pods, which must have been added.
func (l Load) Minus(sizes ...Size) Load { return l.combine(sizes, difference) }

func (l Load) atLeast(other Load) Load { return l.combine(other, larger) }

func (l Load) equal(other Load) bool { return len(l.Minus(other...)) == 0 }

// combine returns the load with the operation applied to each size and the entry that has its traits.
func (l Load) combine(sizes []Size, operation func(a, b resource.Quantity) resource.Quantity) Load {
	l = slices.Clone(l)
	for _, size := range sizes {
		i := slices.IndexFunc(l, func(own Size) bool { return own.ScopeTraits == size.ScopeTraits })
		if i < 0 {
			i = len(l)
			l = append(l, Size{ScopeTraits: size.ScopeTraits})
		}
		l[i].Amounts = combine(l[i].Amounts, size.Amounts, operation)
	}
	return slices.DeleteFunc(l, func(size Size) bool { return len(size.Amounts) == 0 })
}

// combine returns a, with the operation applied for each name that b has.
func combine(a, b corev1.ResourceList, operation func(a, b resource.Quantity) resource.Quantity) corev1.ResourceList {
	result := make(corev1.ResourceList, max(len(a), len(b)))
	maps.Copy(result, a)
	for name, amount := range b {
		result[name] = operation(a[name], amount)
	}
	return withoutZeros(result)
}

func withoutZeros(amounts corev1.ResourceList) corev1.ResourceList {
	maps.DeleteFunc(amounts, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
	return amounts
}

// These copy first, since a Quantity can hold a pointer.

func sum(a, b resource.Quantity) resource.Quantity {
	a = a.DeepCopy()
	a.Add(b.DeepCopy())
	return a
}

func difference(a, b resource.Quantity) resource.Quantity {
	a = a.DeepCopy()
	a.Sub(b.DeepCopy())
	return a
}

func times(a resource.Quantity, n int) resource.Quantity {
	a = a.DeepCopy()
	a.Mul(int64(n))
	return a
}

func larger(a, b resource.Quantity) resource.Quantity {
	if exceeds(b, a) {
		return b
	}
	return a
}

func exceeds(a, b resource.Quantity) bool { return a.Cmp(b.DeepCopy()) > 0 }
