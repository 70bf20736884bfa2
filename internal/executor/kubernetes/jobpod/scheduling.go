package jobpod

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/config"
)

// Tolerations converts node_tolerations, whose keys are taints as "key=value", "key=" or "key", and whose values are effects.
func Tolerations(table map[string]string) []corev1.Toleration {
	var list []corev1.Toleration
	for _, taint := range slices.Sorted(maps.Keys(table)) {
		toleration := corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffect(table[taint])}
		if key, value, found := strings.Cut(taint, "="); found {
			toleration.Key = key
			toleration.Value = value
			toleration.Operator = corev1.TolerationOpEqual
		}
		list = append(list, toleration)
	}
	return list
}

func affinity(settings config.Affinity) *corev1.Affinity {
	return unlessZero(corev1.Affinity{
		NodeAffinity:    nodeAffinity(settings.NodeAffinity),
		PodAffinity:     podAffinity(settings.PodAffinity),
		PodAntiAffinity: (*corev1.PodAntiAffinity)(podAffinity(settings.PodAntiAffinity)),
	})
}

func nodeAffinity(settings config.NodeAffinity) *corev1.NodeAffinity {
	return unlessZero(corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: unlessZero(corev1.NodeSelector{NodeSelectorTerms: mapSlice(settings.Required.Terms, nodeTerm)}),
		PreferredDuringSchedulingIgnoredDuringExecution: mapSlice(settings.Preferred, func(preferred config.PreferredNodes) corev1.PreferredSchedulingTerm {
			return corev1.PreferredSchedulingTerm{Weight: preferred.Weight, Preference: nodeTerm(preferred.Preference)}
		}),
	})
}

func nodeTerm(term config.NodeSelectorTerm) corev1.NodeSelectorTerm {
	requirement := func(r config.Requirement) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOperator(r.Operator), Values: r.Values}
	}
	return corev1.NodeSelectorTerm{MatchExpressions: mapSlice(term.MatchExpressions, requirement), MatchFields: mapSlice(term.MatchFields, requirement)}
}

func podAffinity(settings config.PodAffinity) *corev1.PodAffinity {
	return unlessZero(corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: mapSlice(settings.Required, podTerm),
		PreferredDuringSchedulingIgnoredDuringExecution: mapSlice(settings.Preferred, func(preferred config.PreferredPods) corev1.WeightedPodAffinityTerm {
			return corev1.WeightedPodAffinityTerm{Weight: preferred.Weight, PodAffinityTerm: podTerm(preferred.Term)}
		}),
	})
}

func podTerm(term config.PodAffinityTerm) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{
		LabelSelector:     labelSelector(term.LabelSelector),
		TopologyKey:       term.TopologyKey,
		Namespaces:        term.Namespaces,
		NamespaceSelector: labelSelector(term.NamespaceSelector),
		MatchLabelKeys:    term.MatchLabelKeys,
		MismatchLabelKeys: term.MismatchLabelKeys,
	}
}

// labelSelector converts a selector. It keeps an empty one, which matches everything, apart from none.
func labelSelector(selector *config.LabelSelector) *metav1.LabelSelector {
	if selector == nil {
		return nil
	}
	return &metav1.LabelSelector{
		MatchLabels: selector.MatchLabels,
		MatchExpressions: mapSlice(selector.MatchExpressions, func(r config.Requirement) metav1.LabelSelectorRequirement {
			return metav1.LabelSelectorRequirement{Key: r.Key, Operator: metav1.LabelSelectorOperator(r.Operator), Values: r.Values}
		}),
	}
}
