package kubefake

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// usageOf returns what an object counts for. It shares no code with package capacity, which is tested against it.
func usageOf(object Object) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	usage := corev1.ResourceList{}
	switch object := object.(type) {
	case *corev1.Secret:
		usage[corev1.ResourceSecrets] = one
	case *corev1.Pod:
		if hasEnded(object) {
			break
		}
		usage[corev1.ResourcePods] = one
		for _, container := range object.Spec.Containers {
			for name, amount := range container.Resources.Requests {
				add(usage, "requests."+name, amount)
			}
		}
	}
	return usage
}

func add(list corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
	total := list[name].DeepCopy()
	total.Add(amount)
	list[name] = total
}

func (s *Server) quotasLocked(namespace string) []*corev1.ResourceQuota {
	var quotas []*corev1.ResourceQuota
	for k, object := range s.objects {
		if quota, ok := object.(*corev1.ResourceQuota); ok && k.namespace == namespace {
			quotas = append(quotas, quota)
		}
	}
	slices.SortFunc(quotas, func(a, b *corev1.ResourceQuota) int { return strings.Compare(a.Name, b.Name) })
	return quotas
}

// checkQuotasLocked returns admission's error for an object that a quota has no room for.
func (s *Server) checkQuotasLocked(namespace string, object Object) error {
	usage := usageOf(object)
	for _, quota := range s.quotasLocked(namespace) {
		var requested, used, limited []string
		for _, name := range slices.Sorted(maps.Keys(usage)) {
			hard, applies := quota.Status.Hard[name]
			total := quota.Status.Used[name].DeepCopy()
			total.Add(usage[name])
			if applies && total.Cmp(hard) > 0 {
				requested = append(requested, describe(usage, name))
				used = append(used, describe(quota.Status.Used, name))
				limited = append(limited, describe(quota.Status.Hard, name))
			}
		}
		if len(requested) > 0 {
			return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
				quota.Name, strings.Join(requested, ","), strings.Join(used, ","), strings.Join(limited, ","))
		}
	}
	return nil
}

func describe(list corev1.ResourceList, name corev1.ResourceName) string {
	amount := list[name]
	return string(name) + "=" + amount.String()
}

// updateQuotasLocked sets the status of a namespace's quotas, as the quota controller does.
func (s *Server) updateQuotasLocked(namespace string) {
	for _, quota := range s.quotasLocked(namespace) {
		used := s.usedLocked(namespace, quota.Spec.Hard)
		if maps.EqualFunc(used, quota.Status.Used, resource.Quantity.Equal) {
			continue
		}
		updated := quota.DeepCopy()
		updated.Status = corev1.ResourceQuotaStatus{Hard: updated.Spec.Hard, Used: used}
		s.storeLocked(key{"resourcequotas", namespace, quota.Name}, updated)
		return // that write has brought the remaining quotas up to date
	}
}

// usedLocked adds up a namespace's use of the resources in hard.
func (s *Server) usedLocked(namespace string, hard corev1.ResourceList) corev1.ResourceList {
	used := corev1.ResourceList{}
	for name := range hard {
		used[name] = resource.Quantity{}
	}
	for k, object := range s.objects {
		if k.namespace != namespace {
			continue
		}
		for name, amount := range usageOf(object) {
			if _, limited := hard[name]; limited {
				add(used, name, amount)
			}
		}
	}
	return used
}
