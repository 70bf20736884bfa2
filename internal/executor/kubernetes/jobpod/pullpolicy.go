package jobpod

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/job"
)

var pullPolicies = map[string]corev1.PullPolicy{
	"always":         corev1.PullAlways,
	"if-not-present": corev1.PullIfNotPresent,
	"never":          corev1.PullNever,
}

// pullPolicy returns the first of a container's policies that has not failed, or "" for the cluster's default.
func (t *Template) pullPolicy(container string, policies []string) corev1.PullPolicy {
	if len(policies) == 0 {
		return ""
	}
	return pullPolicies[policies[t.pullFailures[container]]]
}

// AfterPullFailure returns the template in which a container has its next pull policy, and that policy. It returns nil if there is none.
func (t *Template) AfterPullFailure(plan *job.Plan, container string) (_ *Template, policy string) {
	var policies []string
	if container == InitName { // it has the helper's policy
		container = HelperName
	}
	switch service := slices.Index(serviceNames(plan.Services, t.sidecars), container); {
	case container == BuildName:
		policies = plan.Build.PullPolicies
	case container == HelperName:
		policies = t.settings.PullPolicy
	case container == StepRunnerInitName:
		policies = plan.StepRunner.From.PullPolicies
	case service >= 0:
		policies = plan.Services[service].PullPolicies
	}
	failures := t.pullFailures[container] + 1
	if failures >= len(policies) {
		return nil, ""
	}
	next := *t
	next.pullFailures = map[string]int{}
	maps.Copy(next.pullFailures, t.pullFailures)
	next.pullFailures[container] = failures
	return &next, policies[failures]
}
