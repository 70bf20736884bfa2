package desired

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
)

// readTolerations parses a pod's list or config.toml's map, and returns a normalized list.
func readTolerations(text []byte) ([]corev1.Toleration, error) {
	var (
		list  []corev1.Toleration
		table map[string]string
	)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if json.Unmarshal(text, &table) == nil {
		list = jobpod.Tolerations(table)
	} else if err := decoder.Decode(&list); err != nil {
		return nil, fmt.Errorf(`write a list of {key, operator, value, effect, tolerationSeconds}, or a map such as {"key=value": NoSchedule}: %w`, err)
	}
	for i := range list {
		list[i].Operator = cmp.Or(list[i].Operator, corev1.TolerationOpEqual)
	}
	return sorted(list), nil
}

// tolerationTable converts tolerations to config.toml's map. It fails for those that the map cannot express.
func tolerationTable(list []corev1.Toleration) (map[string]string, error) {
	table := map[string]string{}
	for _, toleration := range list {
		taint := toleration.Key
		switch {
		case toleration.TolerationSeconds != nil:
			return nil, errors.New(`jobs cannot have tolerationSeconds; write {"key=value": NoExecute}, or use a pod_spec patch`)
		case toleration.Operator == corev1.TolerationOpEqual:
			taint += "=" + toleration.Value
		case toleration.Operator != corev1.TolerationOpExists:
			return nil, fmt.Errorf("the operator must be Equal or Exists, not %.40q", toleration.Operator)
		}
		if _, twice := table[taint]; twice {
			return nil, fmt.Errorf(`%q is given with two effects; write {%[1]q: ""} to tolerate any`, taint)
		}
		table[taint] = string(toleration.Effect)
	}
	return table, nil
}

// sorted orders a list whose order means nothing, in place, so that equivalent specs give one pod.
func sorted[T any](list []T) []T {
	slices.SortFunc(list, func(a, b T) int { return bytes.Compare(jsonOf(a), jsonOf(b)) })
	return list
}

func jsonOf[T any](value T) []byte {
	text, _ := json.Marshal(value) // the API's types always can be
	return text
}

// sortedAffinity returns a copy with every list sorted, or nil for an empty affinity.
func sortedAffinity(affinity *corev1.Affinity) *corev1.Affinity {
	if affinity == nil || *affinity == (corev1.Affinity{}) {
		return nil
	}
	affinity = affinity.DeepCopy()
	if nodes := affinity.NodeAffinity; nodes != nil {
		if required := nodes.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			sortEach(required.NodeSelectorTerms, sortNodeTerm)
		}
		sortEach(nodes.PreferredDuringSchedulingIgnoredDuringExecution, func(term *corev1.PreferredSchedulingTerm) { sortNodeTerm(&term.Preference) })
	}
	for _, pods := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if pods != nil {
			sortEach(pods.RequiredDuringSchedulingIgnoredDuringExecution, sortPodTerm)
			sortEach(pods.PreferredDuringSchedulingIgnoredDuringExecution, func(term *corev1.WeightedPodAffinityTerm) { sortPodTerm(&term.PodAffinityTerm) })
		}
	}
	return affinity
}

// sortEach sorts what is in each item, and then the list.
func sortEach[T any](list []T, inside func(*T)) {
	for i := range list {
		inside(&list[i])
	}
	sorted(list)
}

func sortNodeTerm(term *corev1.NodeSelectorTerm) {
	for _, requirements := range [][]corev1.NodeSelectorRequirement{term.MatchExpressions, term.MatchFields} {
		sortEach(requirements, func(requirement *corev1.NodeSelectorRequirement) { slices.Sort(requirement.Values) })
	}
}

func sortPodTerm(term *corev1.PodAffinityTerm) {
	for _, names := range [][]string{term.Namespaces, term.MatchLabelKeys, term.MismatchLabelKeys} {
		slices.Sort(names)
	}
	for _, selector := range []*metav1.LabelSelector{term.LabelSelector, term.NamespaceSelector} {
		if selector != nil {
			sortEach(selector.MatchExpressions, func(requirement *metav1.LabelSelectorRequirement) { slices.Sort(requirement.Values) })
		}
	}
}
