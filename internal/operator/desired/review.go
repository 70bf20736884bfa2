package desired

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

// Policy is what the operator's administrator allows.
type Policy struct {
	// BuildNamespaces may be used by every owner, besides its own. "*" is all.
	BuildNamespaces []string
	// OperatorNamespace is the operator's namespace. A pod there could run as the operator, so no owner may use it.
	OperatorNamespace string
}

// Allows reports whether an owner in one namespace may run jobs in the other.
func (p Policy) Allows(owner, build string) bool {
	if owner == p.OperatorNamespace || build == p.OperatorNamespace {
		return false
	}
	return build == owner || slices.Contains(p.BuildNamespaces, build) || slices.Contains(p.BuildNamespaces, "*")
}

// Review holds the rights that a valid spec needs, and the warnings about it.
type Review struct {
	// Rules are the managers' rights in this cluster, by namespace.
	Rules    map[string][]rbacv1.PolicyRule
	Warnings []*Problem
}

var upstreamImage = regexp.MustCompile(`(^|/)gitlab-runner(-ocp|-ubi[\w-]*)?([:@][^/]*)?$`)

// Review checks the spec before anything is made for it. Its error is a *Problem.
func (o Owner) Review(policy Policy, cacheKeys map[string]CacheKeys) (review Review, err error) {
	switch {
	case o.Namespace == policy.OperatorNamespace:
		return review, Problemf(v1beta2.ReasonNamespaceNotAllowed, "this is the operator's own namespace, where a job could take on its rights; put the %s in another", o.Kind)
	case upstreamImage.MatchString(o.Image):
		return review, Problemf(v1beta2.ReasonUnsupportedImage, "runner_image %s is gitlab-runner's; remove the field to use the operator's image, or name a build of Berth", o.Image)
	case len(o.Name) > validation.LabelValueMaxLength:
		return review, Problemf(v1beta2.ReasonInvalidSpec, "the name is a label of the managers, so it must be at most %d characters", validation.LabelValueMaxLength)
	}
	if _, err := o.pod(Installation{}); err != nil {
		return review, err
	}
	review.warnOfPriority("runner_priority_class_name", o.PriorityClassName)
	uses := map[string][]*config.Kubernetes{}
	for _, entry := range o.Entries {
		clusters, err := review.loadEntry(o, entry, cacheKeys)
		if err != nil {
			return review, err
		}
		for _, k := range clusters {
			review.warnOfPriority(o.MessagePrefix(entry.Name)+"priority_class_name", k.PriorityClassName)
			if k.Host != "" || k.Kubeconfig != "" || k.Context != "" { // with credentials of its own
				continue
			}
			if err := o.checkNamespace(policy, k); err != nil {
				return review, err
			}
			uses[k.Namespace] = append(uses[k.Namespace], k)
		}
	}
	review.Rules = map[string][]rbacv1.PolicyRule{}
	for namespace, entries := range uses {
		review.Rules[namespace] = kubeapi.NamespaceRules(entries...)
	}
	return review, nil
}

// checkNamespace fails if the entry's jobs could run in a namespace that the policy does not allow.
func (o Owner) checkNamespace(policy Policy, k *config.Kubernetes) error {
	switch {
	case k.NamespacePerJob || k.NamespaceOverwriteAllowed != "":
		return Problemf(v1beta2.ReasonNamespaceNotAllowed, "namespace_per_job and namespace_overwrite_allowed need rights in every namespace; run such a manager with the chart")
	case k.Namespace == policy.OperatorNamespace:
		return Problemf(v1beta2.ReasonNamespaceNotAllowed, "jobs may not run in %s, which is the operator's own namespace", k.Namespace)
	case !policy.Allows(o.Namespace, k.Namespace):
		return Problemf(v1beta2.ReasonNamespaceNotAllowed, "jobs may not run in the namespace %s; an administrator can add it to the operator's --allowed-build-namespaces", k.Namespace)
	}
	return nil
}

// loadEntry loads one entry as a manager would, without the operator's own environment. It returns the Kubernetes table of each cell.
func (r *Review) loadEntry(o Owner, entry v1beta2.NamedEntry, cacheKeys map[string]CacheKeys) (clusters []*config.Kubernetes, err error) {
	text, err := o.Config(Inputs{Tokens: map[string]string{entry.Name: "glrt-not-known-yet"}, CacheKeys: cacheKeys})
	if err != nil {
		return nil, err
	}
	read := config.Examine(ConfigFolder+"/"+KeyConfig, text, config.ExamineOptions{LookupEnv: placeholders(text)})
	var failures []string
	for _, finding := range read.Findings() {
		message := o.MessagePrefix(entry.Name) + fieldOf(finding.Key) + ": " + finding.Message
		switch finding.Severity {
		case config.SeverityError:
			failures = append(failures, message)
		case config.SeverityWarning:
			r.Warnings = append(r.Warnings, &Problem{v1beta2.ReasonConfigFinding, message})
		}
	}
	if failures != nil {
		return nil, &Problem{v1beta2.ReasonInvalidSpec, strings.Join(failures, "; ")}
	}
	cells := read.Config.Runners[0].ResolvedCells()
	r.warnOfUnknownPausedCells(o, entry, cells)
	for _, cell := range cells {
		if cell.InCluster() {
			clusters = append(clusters, &cell.Kubernetes)
		}
	}
	return clusters, nil
}

// placeholders returns a lookup that simulates a manager's environment. It has the agent's image and each variable
// that the config names, but no optional setting.
func placeholders(text []byte) func(string) (string, bool) {
	return func(name string) (string, bool) {
		if name == config.AgentImageVariable || bytes.Contains(text, []byte(name)) {
			return "unknown", true
		}
		return "", false
	}
}

// fieldOf returns the spec's name for a key of config.toml.
func fieldOf(key string) string {
	if rest, found := strings.CutPrefix(key, "runners.kubernetes"); found {
		return "executor_config" + rest
	}
	if key == "runners.url" {
		return "gitlab_instance_url"
	}
	return strings.TrimPrefix(key, "runners.")
}

func (r *Review) warnOfPriority(field, class string) {
	if !strings.HasPrefix(class, "system-") {
		return
	}
	warning := Problemf(v1beta2.ReasonSystemPriority, "%s is %s, so these pods may preempt what keeps the cluster alive, such as its DNS; give them a PriorityClass of their own", field, class)
	if !slices.ContainsFunc(r.Warnings, func(known *Problem) bool { return *known == *warning }) {
		r.Warnings = append(r.Warnings, warning)
	}
}
