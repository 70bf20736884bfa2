package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

var (
	// quantity is Kubernetes's grammar, less the negative numbers. Its own parser would make the agent heavy.
	quantity      = regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$`)
	namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	toleration    = regexp.MustCompile(`^([\w./-]+(=[\w.-]*)?)?$`)
	taintEffects  = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
)

func (l *loader) checkKubernetes(k *Kubernetes) {
	notNegative(l, &k.APIQPS, &k.APIBurst, &k.PollTimeout)
	if seconds := k.PodTerminationGracePeriodSeconds; seconds != nil && *seconds < 0 {
		l.fail(&k.PodTerminationGracePeriodSeconds, CodeInvalidValue, "must not be negative")
	}
	if k.Namespace != "" && !namespaceName.MatchString(k.Namespace) {
		l.fail(&k.Namespace, CodeInvalidValue, "%.70q is not a namespace's name: at most 63 lower-case letters, digits and hyphens", k.Namespace)
	}
	for _, setting := range k.ResourceSettings() {
		l.checkQuantities(setting.Value, setting.Ceiling)
	}
	k.PullPolicy = l.checkPullPolicies(k.PullPolicy)
	k.AllowedPullPolicies = l.checkPullPolicies(k.AllowedPullPolicies)
	for _, patterns := range [][]string{k.AllowedImages, k.AllowedServices} {
		for i, pattern := range patterns {
			if !doublestar.ValidatePattern(pattern) {
				l.fail(&patterns[i], CodeInvalidValue, "%q is not a valid pattern", pattern)
			}
		}
	}
	for _, at := range l.entries(&k.NodeTolerations) {
		if !toleration.MatchString(at.node.name) {
			l.report(at, SeverityError, CodeInvalidValue, `a toleration must have the form "key=value", "key=" or "key"`)
		} else if effect := k.NodeTolerations[at.node.name]; effect != "" && !slices.Contains(taintEffects, effect) {
			l.report(at, SeverityError, CodeInvalidValue, "the effect must be %s, or empty for any, not %.40q", either(taintEffects), effect)
		}
	}
	for i := range k.Services {
		service := &k.Services[i]
		if strings.TrimSpace(service.Name) == "" {
			l.fail(&service.Name, CodeMissing, "is required: it is the service's image")
		}
		l.checkEnvironment(&service.Environment)
	}
}

// checkPullPolicies returns the policies without the empty ones, which mean the cluster's default.
func (l *loader) checkPullPolicies(policies []string) []string {
	for i := range policies {
		l.oneOf(&policies[i], "always", "if-not-present", "never")
	}
	return slices.DeleteFunc(policies, isEmpty)
}

func (l *loader) checkQuantities(amounts ...*string) {
	for _, amount := range amounts {
		if *amount != "" && !quantity.MatchString(*amount) {
			l.fail(amount, CodeInvalidValue, `%.40q is not a quantity such as "500m", "2" or "4Gi"`, *amount)
		}
	}
}
