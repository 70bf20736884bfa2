package jobpod

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	variablePrefix      = "KUBERNETES_"
	bearerTokenVariable = variablePrefix + "BEARER_TOKEN"
)

// jobSettings holds the settings that a job may override, as they stand for one job.
type jobSettings struct {
	template *Template
	record   job.Record

	namespace, serviceAccount, bearerToken string
	nodeSelector, tolerations              map[string]string
	// labels and annotations hold only the job's own.
	labels, annotations map[string]string
	amounts             amounts
	// serviceAmounts has an entry for each service.
	serviceAmounts []amounts

	// notes say what applies, and warnings what does not.
	notes, warnings []string
}

// overrideRule allows a job's variable to override a setting, if its value matches the config's regular expression.
type overrideRule struct {
	key string
	// variable stands for all names that begin with it, if it ends in "_".
	variable string
	pattern  string
	apply    func(c *jobSettings, value string) error
}

func overrideRules(k *config.Kubernetes) []overrideRule {
	return []overrideRule{
		{"namespace_overwrite_allowed", "KUBERNETES_NAMESPACE_OVERWRITE", k.NamespaceOverwriteAllowed, (*jobSettings).setNamespace},
		{"service_account_overwrite_allowed", "KUBERNETES_SERVICE_ACCOUNT_OVERWRITE", k.ServiceAccountOverwriteAllowed, (*jobSettings).setServiceAccount},
		{"pod_labels_overwrite_allowed", "KUBERNETES_POD_LABELS_", k.PodLabelsOverwriteAllowed, (*jobSettings).addLabel},
		{"pod_annotations_overwrite_allowed", "KUBERNETES_POD_ANNOTATIONS_", k.PodAnnotationsOverwriteAllowed, (*jobSettings).addAnnotation},
		{"node_selector_overwrite_allowed", "KUBERNETES_NODE_SELECTOR_", k.NodeSelectorOverwriteAllowed, (*jobSettings).addNodeSelector},
		{"node_tolerations_overwrite_allowed", tolerationVariables, k.NodeTolerationsOverwriteAllowed, (*jobSettings).addToleration},
	}
}

const tolerationVariables = "KUBERNETES_NODE_TOLERATIONS_"

// covers reports whether the rule is for the variable of that name.
func (r overrideRule) covers(name string) bool {
	return name == r.variable || strings.HasSuffix(r.variable, "_") && strings.HasPrefix(name, r.variable)
}

// ignoredError is why an override does not apply, where the job runs all the same.
type ignoredError string

func (e ignoredError) Error() string { return string(e) }

// notAllowedError returns the ignoredError for an override whose key the config does not set.
func notAllowedError(key string) error { return ignoredError("this runner does not set " + key) }

// applyOverrides returns the config's settings with a job's variables applied. Its error is a *job.Failure.
func (t *Template) applyOverrides(plan *job.Plan) (*jobSettings, error) {
	s := &jobSettings{
		template:       t,
		record:         plan.Record,
		namespace:      t.settings.Namespace,
		serviceAccount: t.settings.ServiceAccount,
		nodeSelector:   map[string]string{},
		tolerations:    map[string]string{},
		labels:         map[string]string{},
		annotations:    map[string]string{},
		amounts:        maps.Clone(t.amounts),
	}
	maps.Copy(s.nodeSelector, t.settings.NodeSelector)
	maps.Copy(s.tolerations, t.settings.NodeTolerations)
	values := map[string]string{}
	for _, variable := range plan.Variables {
		// An empty variable is no override, except that an empty toleration is one for every taint.
		if !strings.HasPrefix(variable.Key, variablePrefix) || variable.Value == "" && !strings.HasPrefix(variable.Key, tolerationVariables) {
			continue
		}
		values[variable.Key] = variable.Value
		if err := s.override(variable.Key, variable.Exported(plan.TempDir)); err != nil {
			return nil, err
		}
	}
	for _, service := range plan.Services {
		own := maps.Clone(s.amounts)
		for _, variable := range service.Variables {
			setting, found := resourceVariable(variable.Key)
			if !found || !strings.HasPrefix(setting.Key, string(serviceKeyPrefix)) || variable.Value == "" || variable.Value == values[variable.Key] {
				continue
			}
			name := variable.Key + " of service " + service.Image
			if err := s.recordResult(name, variable.Value, s.setAmount(own, setting, name, variable.Value)); err != nil {
				return nil, err
			}
		}
		s.serviceAmounts = append(s.serviceAmounts, own)
	}
	s.applySizedRequests()
	for _, amounts := range append([]amounts{s.amounts}, s.serviceAmounts...) {
		for request, limit := range amounts.conflicts {
			return nil, job.Failf(gitlab.ConfigurationError, "%s is above %s, and a request cannot be above its limit", request, limit)
		}
	}
	return s, nil
}

// override applies a variable, if it is one of those that change the pod.
func (s *jobSettings) override(name, value string) error {
	if name == bearerTokenVariable {
		return s.recordResult(name, "[MASKED]", s.setBearerToken(value))
	}
	if setting, found := resourceVariable(name); found {
		return s.recordResult(name, value, s.setAmount(s.amounts, setting, name, value))
	}
	for _, rule := range overrideRules(s.template.settings) {
		if rule.covers(name) {
			return s.recordResult(name, value, s.applyRule(rule, value))
		}
	}
	return nil
}

// recordResult adds a note or a warning about a variable, or returns a failure if its error ends the job.
func (s *jobSettings) recordResult(name, value string, err error) error {
	value = s.record.Mask(value)
	switch {
	case err == nil:
		s.notes = append(s.notes, fmt.Sprintf("Using %s=%.200q", name, value))
	case isIgnored(err):
		s.warnings = append(s.warnings, fmt.Sprintf("Ignoring %s: %v", name, err))
	default:
		return job.Failf(gitlab.ConfigurationError, "%s=%.200q %v", name, value, err)
	}
	return nil
}

func isIgnored(err error) bool {
	_, ignored := errors.AsType[ignoredError](err)
	return ignored
}

// applyRule applies a value, if the rule allows it.
func (s *jobSettings) applyRule(r overrideRule, value string) error {
	switch {
	case r.variable == "KUBERNETES_NAMESPACE_OVERWRITE" && s.template.settings.NamespacePerJob:
		return ignoredError("this runner gives each job a namespace of its own")
	case r.pattern == "":
		return notAllowedError(r.key)
	}
	matches, err := regexp.MatchString(r.pattern, value)
	switch {
	case err != nil:
		return fmt.Errorf("cannot be allowed, since this runner's %s is not a regular expression", r.key)
	case !matches:
		return fmt.Errorf("does not match this runner's %s (%s)", r.key, r.pattern)
	}
	return r.apply(s, value)
}

// setAmount sets a request or a limit, if that is within its ceiling.
func (s *jobSettings) setAmount(in amounts, setting config.ResourceSetting, origin, value string) error {
	ceiling, allowed := s.template.ceilings[setting.Key]
	if !allowed {
		return notAllowedError(setting.CeilingKey())
	}
	quantity, err := ParseQuantity(strings.TrimSpace(value))
	switch {
	case err != nil:
		return errors.New("is not a quantity such as 500m or 2Gi")
	case quantity.Cmp(ceiling.quantity) > 0:
		return fmt.Errorf("is above this runner's %s", ceiling)
	case quantity.IsZero() && strings.HasSuffix(setting.Key, "_limit"):
		return fmt.Errorf("means no limit, which is above this runner's %s", ceiling)
	default:
		in[setting.Key] = amount{quantity, origin}
		return nil
	}
}

func (s *jobSettings) setBearerToken(value string) error {
	if !s.template.settings.BearerTokenOverwriteAllowed {
		return notAllowedError("bearer_token_overwrite_allowed")
	}
	s.bearerToken = strings.TrimSpace(value)
	if s.bearerToken == "" || strings.ContainsFunc(s.bearerToken, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return errors.New("is not a token: it must be one word in ASCII")
	}
	return nil
}

func (s *jobSettings) setNamespace(value string) error {
	s.namespace = value
	return s.validate(value, "a namespace's name", validation.IsDNS1123Label(value))
}

func (s *jobSettings) setServiceAccount(value string) error {
	s.serviceAccount = value
	return s.validate(value, "an account's name", validation.IsDNS1123Subdomain(value))
}

func (s *jobSettings) addLabel(pair string) error      { return s.addMetadata(s.labels, pair) }
func (s *jobSettings) addAnnotation(pair string) error { return s.addMetadata(s.annotations, pair) }

func (s *jobSettings) addMetadata(to map[string]string, pair string) error {
	key, value, found := strings.Cut(pair, "=")
	if !found {
		return errNoPair
	}
	if err := s.validate(key, "key=value", validation.IsQualifiedName(key)); err != nil {
		return err
	}
	if isReservedKey(key) {
		return ignoredError("only the runner sets " + key)
	}
	to[key] = s.record.Mask(value)
	return nil
}

var errNoPair = errors.New("does not have the form key=value")

func (s *jobSettings) addNodeSelector(pair string) error {
	key, value, found := strings.Cut(pair, "=")
	if !found {
		return errNoPair
	}
	s.nodeSelector[key] = value
	return s.validate(pair, "a node's label", slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)))
}

func (s *jobSettings) addToleration(text string) error {
	taint, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(taint, "=")
	problems := validation.IsValidLabelValue(value)
	if taint != "" {
		problems = append(problems, validation.IsQualifiedName(key)...)
	}
	switch corev1.TaintEffect(effect) {
	case "", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
	default:
		problems = append(problems, "the effect must be NoSchedule, PreferNoSchedule or NoExecute")
	}
	s.tolerations[taint] = effect
	return s.validate(text, "key[=value][:effect]", problems)
}

// validate fails for text that the API server would refuse, or that would put a secret in the pod.
func (s *jobSettings) validate(text, expected string, problems []string) error {
	if len(problems) > 0 {
		return fmt.Errorf("is not valid as %s: %s", expected, problems[0])
	}
	if s.record.Mask(text) != text {
		return errors.New("holds a masked value, which the pod would show to all who can read it")
	}
	return nil
}

// memoryAdvice returns what to tell a job that runs out of memory. It names the variable, if that can raise the limit.
func (s *jobSettings) memoryAdvice() string {
	const key = "memory_limit"
	ceiling, allowed := s.template.ceilings[key]
	if limit, limited := s.amounts[key]; !allowed || !limited || limit.quantity.Cmp(ceiling.quantity) >= 0 {
		return MemoryAdvice
	}
	return fmt.Sprintf("Use less, or set KUBERNETES_MEMORY_LIMIT in the job's variables, up to %s", &ceiling.quantity)
}

// requests returns the build container's requests, and where to change them.
func (s *jobSettings) requests() job.Requests {
	of := func(name corev1.ResourceName) (*resource.Quantity, string) {
		request, _ := buildKeyPrefix.keys(name)
		asked := s.amounts.buildRequest(name)
		if s.isSized(name) {
			return &asked, "" // there is no advice to give
		}
		if _, allowed := s.template.ceilings[request]; allowed {
			return &asked, "KUBERNETES_" + strings.ToUpper(request) + " in the job's variables"
		}
		return &asked, request + " in the runner's [runners.kubernetes]"
	}
	memory, memorySetting := of(corev1.ResourceMemory)
	cores, coresSetting := of(corev1.ResourceCPU)
	return job.Requests{
		Memory:        memory.Value(),
		Cores:         cores.AsApproximateFloat64(),
		MemorySetting: memorySetting,
		CoresSetting:  coresSetting,
	}
}
