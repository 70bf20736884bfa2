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

// choices are the settings that a job may override, as they stand for one job.
type choices struct {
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

// guard is a regular expression that a job's variable must match.
type guard struct {
	key string
	// variable stands for all names that begin with it, if it ends in "_".
	variable string
	pattern  string
	apply    func(c *choices, value string) error
}

func guards(k *config.Kubernetes) []guard {
	return []guard{
		{"namespace_overwrite_allowed", "KUBERNETES_NAMESPACE_OVERWRITE", k.NamespaceOverwriteAllowed, (*choices).setNamespace},
		{"service_account_overwrite_allowed", "KUBERNETES_SERVICE_ACCOUNT_OVERWRITE", k.ServiceAccountOverwriteAllowed, (*choices).setServiceAccount},
		{"pod_labels_overwrite_allowed", "KUBERNETES_POD_LABELS_", k.PodLabelsOverwriteAllowed, (*choices).addLabel},
		{"pod_annotations_overwrite_allowed", "KUBERNETES_POD_ANNOTATIONS_", k.PodAnnotationsOverwriteAllowed, (*choices).addAnnotation},
		{"node_selector_overwrite_allowed", "KUBERNETES_NODE_SELECTOR_", k.NodeSelectorOverwriteAllowed, (*choices).addNodeSelector},
		{"node_tolerations_overwrite_allowed", tolerationVariables, k.NodeTolerationsOverwriteAllowed, (*choices).addToleration},
	}
}

const tolerationVariables = "KUBERNETES_NODE_TOLERATIONS_"

func (g guard) covers(name string) bool {
	return name == g.variable || strings.HasSuffix(g.variable, "_") && strings.HasPrefix(name, g.variable)
}

// ignoredError is why an override does not apply, where the job runs all the same.
type ignoredError string

func (e ignoredError) Error() string { return string(e) }

func unguarded(key string) error { return ignoredError("this runner does not set " + key) }

// choose lays a job's variables over the config. Its error is a *job.Failure.
func (t *Template) choose(plan *job.Plan) (*choices, error) {
	c := &choices{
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
	maps.Copy(c.nodeSelector, t.settings.NodeSelector)
	maps.Copy(c.tolerations, t.settings.NodeTolerations)
	values := map[string]string{}
	for _, variable := range plan.Variables {
		// An empty variable is no override, except that an empty toleration is one for every taint.
		if !strings.HasPrefix(variable.Key, variablePrefix) || variable.Value == "" && !strings.HasPrefix(variable.Key, tolerationVariables) {
			continue
		}
		values[variable.Key] = variable.Value
		if err := c.override(variable.Key, variable.Exported(plan.TempDir)); err != nil {
			return nil, err
		}
	}
	for _, service := range plan.Services {
		own := maps.Clone(c.amounts)
		for _, variable := range service.Variables {
			setting, found := resourceVariable(variable.Key)
			if !found || !strings.HasPrefix(setting.Key, string(serviceScope)) || variable.Value == "" || variable.Value == values[variable.Key] {
				continue
			}
			name := variable.Key + " of service " + service.Image
			if err := c.settle(name, variable.Value, c.setAmount(own, setting, name, variable.Value)); err != nil {
				return nil, err
			}
		}
		c.serviceAmounts = append(c.serviceAmounts, own)
	}
	for _, amounts := range append([]amounts{c.amounts}, c.serviceAmounts...) {
		for request, limit := range amounts.conflicts {
			return nil, job.Failf(gitlab.ConfigurationError, "%s is above %s, and a request cannot be above its limit", request, limit)
		}
	}
	return c, nil
}

// override applies a variable, if it is one of those that steer the pod.
func (c *choices) override(name, value string) error {
	if name == bearerTokenVariable {
		return c.settle(name, "[MASKED]", c.setBearerToken(value))
	}
	if setting, found := resourceVariable(name); found {
		return c.settle(name, value, c.setAmount(c.amounts, setting, name, value))
	}
	for _, guard := range guards(c.template.settings) {
		if guard.covers(name) {
			return c.settle(name, value, c.pass(guard, value))
		}
	}
	return nil
}

// settle notes what came of a variable, and returns a failure if it ends the job.
func (c *choices) settle(name, value string, err error) error {
	value = c.record.Mask(value)
	switch {
	case err == nil:
		c.notes = append(c.notes, fmt.Sprintf("Using %s=%.200q", name, value))
	case isIgnored(err):
		c.warnings = append(c.warnings, fmt.Sprintf("Ignoring %s: %v", name, err))
	default:
		return job.Failf(gitlab.ConfigurationError, "%s=%.200q %v", name, value, err)
	}
	return nil
}

func isIgnored(err error) bool {
	_, ignored := errors.AsType[ignoredError](err)
	return ignored
}

func (c *choices) pass(g guard, value string) error {
	switch {
	case g.variable == "KUBERNETES_NAMESPACE_OVERWRITE" && c.template.settings.NamespacePerJob:
		return ignoredError("this runner gives each job a namespace of its own")
	case g.pattern == "":
		return unguarded(g.key)
	}
	matches, err := regexp.MatchString(g.pattern, value)
	switch {
	case err != nil:
		return fmt.Errorf("cannot be allowed, since this runner's %s is not a regular expression", g.key)
	case !matches:
		return fmt.Errorf("does not match this runner's %s (%s)", g.key, g.pattern)
	}
	return g.apply(c, value)
}

func (c *choices) setAmount(in amounts, setting config.ResourceSetting, origin, value string) error {
	ceiling, allowed := c.template.ceilings[setting.Key]
	if !allowed {
		return unguarded(setting.CeilingKey())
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

func (c *choices) setBearerToken(value string) error {
	if !c.template.settings.BearerTokenOverwriteAllowed {
		return unguarded("bearer_token_overwrite_allowed")
	}
	c.bearerToken = strings.TrimSpace(value)
	if c.bearerToken == "" || strings.ContainsFunc(c.bearerToken, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return errors.New("is not a token: it must be one word in ASCII")
	}
	return nil
}

func (c *choices) setNamespace(value string) error {
	c.namespace = value
	return c.vet(value, "a namespace's name", validation.IsDNS1123Label(value))
}

func (c *choices) setServiceAccount(value string) error {
	c.serviceAccount = value
	return c.vet(value, "an account's name", validation.IsDNS1123Subdomain(value))
}

func (c *choices) addLabel(pair string) error      { return c.addMetadata(c.labels, pair) }
func (c *choices) addAnnotation(pair string) error { return c.addMetadata(c.annotations, pair) }

func (c *choices) addMetadata(to map[string]string, pair string) error {
	key, value, found := strings.Cut(pair, "=")
	if !found {
		return errNoPair
	}
	if err := c.vet(key, "key=value", validation.IsQualifiedName(key)); err != nil {
		return err
	}
	if reserved(key) {
		return ignoredError("only the runner sets " + key)
	}
	to[key] = c.record.Mask(value)
	return nil
}

var errNoPair = errors.New("does not have the form key=value")

func (c *choices) addNodeSelector(pair string) error {
	key, value, found := strings.Cut(pair, "=")
	if !found {
		return errNoPair
	}
	c.nodeSelector[key] = value
	return c.vet(pair, "a node's label", slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)))
}

func (c *choices) addToleration(text string) error {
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
	c.tolerations[taint] = effect
	return c.vet(text, "key[=value][:effect]", problems)
}

// vet refuses text that the API server would, or that would put a secret in the pod.
func (c *choices) vet(text, expected string, problems []string) error {
	if len(problems) > 0 {
		return fmt.Errorf("is not valid as %s: %s", expected, problems[0])
	}
	if c.record.Mask(text) != text {
		return errors.New("holds a masked value, which the pod would show to all who can read it")
	}
	return nil
}

// memoryAdvice names the variable where it can raise the limit.
func (c *choices) memoryAdvice() string {
	const key = "memory_limit"
	ceiling, allowed := c.template.ceilings[key]
	if limit, limited := c.amounts[key]; !allowed || !limited || limit.quantity.Cmp(ceiling.quantity) >= 0 {
		return MemoryAdvice
	}
	return fmt.Sprintf("Use less, or set KUBERNETES_MEMORY_LIMIT in the job's variables, up to %s", &ceiling.quantity)
}

// requests takes a limit for a request that is not set, as Kubernetes does.
func (c *choices) requests() job.Requests {
	of := func(name corev1.ResourceName) (*resource.Quantity, string) {
		request, limit := buildScope.keys(name)
		asked, set := c.amounts[request]
		if !set {
			asked = c.amounts[limit]
		}
		if _, allowed := c.template.ceilings[request]; allowed {
			return &asked.quantity, "KUBERNETES_" + strings.ToUpper(request) + " in the job's variables"
		}
		return &asked.quantity, request + " in the runner's [runners.kubernetes]"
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
