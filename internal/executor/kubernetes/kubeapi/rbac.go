package kubeapi

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/berth-ci/berth/internal/config"
)

// Rules returns the rights that a setting adds, or for no setting those that every manager needs.
func Rules(key string) []rbacv1.PolicyRule {
	return rulesFor(func(call Call) bool { return call.Feature.Key == key })
}

// JournalRules returns the rights that a manager needs in its own namespace to keep only its journal there.
func JournalRules() []rbacv1.PolicyRule {
	return rulesFor(func(call Call) bool { return call.Feature == FeatureLeases || call.Feature == FeatureJournal })
}

// PausingRules returns the rights that a manager needs in its own namespace for `berth pause`.
func PausingRules() []rbacv1.PolicyRule {
	return rulesFor(func(call Call) bool { return call.Feature == FeaturePausing })
}

// NamespaceRules returns the rights that a manager needs in a namespace, for all the entries that use it.
func NamespaceRules(entries ...*config.Kubernetes) []rbacv1.PolicyRule {
	var asked []*Feature
	for _, settings := range entries {
		asked = append(asked, ConfiguredFeatures(settings)...)
	}
	return rulesFor(func(call Call) bool {
		return call.namespaced() && (call.Feature.Key == "" || slices.Contains(asked, call.Feature))
	})
}

// rulesFor returns the rights for the wanted calls, with one rule for each resource.
func rulesFor(wanted func(Call) bool) (rules []rbacv1.PolicyRule) {
	for _, call := range Calls {
		if call.Feature == nil || !wanted(call) {
			continue
		}
		at := slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool { return rule.Resources[0] == call.Resource })
		if at < 0 {
			at = len(rules)
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{call.Group}, Resources: []string{call.Resource}})
		}
		rules[at].Verbs = append(rules[at].Verbs, call.Verb)
		slices.Sort(rules[at].Verbs)
		rules[at].Verbs = slices.Compact(rules[at].Verbs)
	}
	return rules
}
