package capacity

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Quota is a ResourceQuota as admission applies it, which is by its status.
type Quota struct {
	Name       string
	hard, used corev1.ResourceList
	scopes     []corev1.ScopedResourceSelectorRequirement
}

// NewQuota returns the parts of a ResourceQuota that admission uses.
func NewQuota(object *corev1.ResourceQuota) Quota {
	quota := Quota{Name: object.Name, hard: object.Status.Hard, used: object.Status.Used}
	if len(quota.hard) == 0 { // it is new, and will apply in a moment
		quota.hard = object.Spec.Hard
	}
	for _, scope := range object.Spec.Scopes {
		quota.scopes = append(quota.scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if selector := object.Spec.ScopeSelector; selector != nil {
		quota.scopes = append(quota.scopes, selector.MatchExpressions...)
	}
	return quota
}

// selects reports whether all of the quota's scopes match a pod with those traits.
func (q Quota) selects(traits ScopeTraits) bool {
	return !slices.ContainsFunc(q.scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !inScope(scope, traits) })
}

func inScope(scope corev1.ScopedResourceSelectorRequirement, traits ScopeTraits) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return traits.Terminating
	case corev1.ResourceQuotaScopeNotTerminating:
		return !traits.Terminating
	case corev1.ResourceQuotaScopeBestEffort:
		return traits.BestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !traits.BestEffort
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return traits.CrossNamespaceAffinity
	case corev1.ResourceQuotaScopePriorityClass:
		has := traits.PriorityClass != ""
		switch scope.Operator {
		case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
			return has == (scope.Operator == corev1.ScopeSelectorOpExists)
		default:
			listed := has && slices.Contains(scope.Values, traits.PriorityClass)
			return listed == (scope.Operator == corev1.ScopeSelectorOpIn)
		}
	}
	return false // the other scopes are not for pods
}

// Limit is one resource of one quota.
type Limit struct {
	quota    Quota
	Resource corev1.ResourceName
}

// Quota returns the quota's name.
func (l Limit) Quota() string { return l.quota.Name }

// Hard returns the most that may be used.
func (l Limit) Hard() resource.Quantity { return l.quota.hard[l.Resource] }

// Of returns what pods count for against the limit.
func (l Limit) Of(sizes ...Size) (total resource.Quantity) {
	// Scopes are about pods, so a quota that has any counts no other object.
	if l.countsObjects() && len(l.quota.scopes) > 0 {
		return total
	}
	for _, size := range sizes {
		if l.quota.selects(size.ScopeTraits) {
			total = sum(total, size.Amounts[Canonical(l.Resource)])
		}
	}
	return total
}

// countsObjects reports whether the limit is on a job's Secret or disruption budget, rather than its pod.
func (l Limit) countsObjects() bool {
	return Canonical(l.Resource) == SecretCount || l.Resource == BudgetCount
}

// Quotas holds the quotas of one namespace, in order of name.
type Quotas []Quota

// LimitsFor returns the limits that such pods count against.
func (all Quotas) LimitsFor(sizes ...Size) []Limit {
	var found []Limit
	for _, quota := range all {
		for _, name := range slices.Sorted(maps.Keys(quota.hard)) {
			if limit := (Limit{quota, name}); exceeds(limit.Of(sizes...), resource.Quantity{}) {
				found = append(found, limit)
			}
		}
	}
	return found
}

// CountObjects reports whether a job's other objects are limited. Those are not watched, so only a live read can tell their room.
func (all Quotas) CountObjects(sizes ...Size) bool {
	return slices.ContainsFunc(all.LimitsFor(sizes...), Limit.countsObjects)
}

// HaveSecrets reports whether that many more Secrets fit in every quota.
func (all Quotas) HaveSecrets(count int64) bool {
	wanted := *resource.NewQuantity(count, resource.DecimalSI)
	limits := all.LimitsFor(Size{Amounts: corev1.ResourceList{SecretCount: wanted}})
	return !slices.ContainsFunc(limits, func(limit Limit) bool {
		return exceeds(sum(limit.quota.used[limit.Resource], wanted), limit.Hard())
	})
}

// Exceeded returns the shortage of a pod that would not fit even in an empty namespace, or nil.
func (all Quotas) Exceeded(size Size) *Shortage {
	for _, limit := range all.LimitsFor(size) {
		if exceeds(limit.Of(size), limit.Hard()) {
			return &Shortage{Reason: TooLarge, Limit: limit, Need: limit.Of(size), Room: limit.Hard()}
		}
	}
	return nil
}

// Within reports whether a pod takes no more of any quota than was reserved for it.
func (all Quotas) Within(size, reserved Size) bool {
	return !slices.ContainsFunc(all.LimitsFor(size), func(limit Limit) bool { return exceeds(limit.Of(size), limit.Of(reserved)) })
}

// Stranded describes a quota of which more than a quarter may stay unused, because it is too little for the
// reservation although it would do for a usual job. It is empty if there is none.
func (all Quotas) Stranded(reserved, usual Size) string {
	for _, limit := range all.LimitsFor(reserved) {
		idle := difference(limit.Of(reserved), limit.Of(usual))
		hard := limit.Hard()
		if exceeds(times(idle, 4), hard) {
			return fmt.Sprintf("%s of the %s of %s in quota %s", &idle, &hard, limit.Resource, limit.Quota())
		}
	}
	return ""
}

// quotient returns how many times amount goes into room.
func quotient(room, amount resource.Quantity) int {
	const most = 1 << 30
	return sort.Search(most, func(n int) bool { return exceeds(times(amount, n+1), room) })
}

var quotaErrorPattern = regexp.MustCompile(`exceeded quota: ([^,]+), requested: (\S+), used: \S*, limited: (\S+)`)

// ParseQuotaError reads admission's "exceeded quota" message. It returns what the pod asked for of the resources that
// were short, which is all that a refused dry run tells, and a shortage if the pod could never fit.
func ParseQuotaError(message string) (requested corev1.ResourceList, tooLarge *Shortage) {
	match := quotaErrorPattern.FindStringSubmatch(message)
	if match == nil {
		return nil, nil
	}
	requested = corev1.ResourceList{}
	for name, amount := range parseAmounts(match[2]) {
		requested[Canonical(name)] = amount
	}
	return requested, Quotas{{Name: match[1], hard: parseAmounts(match[3])}}.Exceeded(Size{Amounts: requested})
}

func parseAmounts(text string) corev1.ResourceList {
	amounts := corev1.ResourceList{}
	for pair := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(pair, "=")
		if amount, err := resource.ParseQuantity(value); err == nil {
			amounts[corev1.ResourceName(name)] = amount
		}
	}
	return amounts
}
