package jobpod

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ci/berth/internal/config"
)

// resourceKeyPrefix begins the config keys of a request or limit, and says what they are for: a kind of container, or the whole pod.
type resourceKeyPrefix string

const (
	buildKeyPrefix   resourceKeyPrefix = ""
	helperKeyPrefix  resourceKeyPrefix = "helper_"
	serviceKeyPrefix resourceKeyPrefix = "service_"
	podKeyPrefix     resourceKeyPrefix = "pod_"
)

var resourceNames = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

// keys returns the keys of a resource's request and limit, such as "helper_cpu_limit".
func (s resourceKeyPrefix) keys(name corev1.ResourceName) (request, limit string) {
	stem := string(s) + strings.ReplaceAll(string(name), "-", "_")
	return stem + "_request", stem + "_limit"
}

// amount is a request, a limit or a ceiling.
type amount struct {
	quantity resource.Quantity
	// origin is the key or the variable that set it.
	origin string
}

func (a amount) String() string { return a.origin + " (" + a.quantity.String() + ")" }

// amounts holds those that are set, by the key of their request or limit.
type amounts map[string]amount

// parseAmounts returns the config's requests and limits, and how far jobs may raise them.
func parseAmounts(settings *config.Kubernetes) (defaults, ceilings amounts, err error) {
	defaults = amounts{}
	ceilings = amounts{}
	var errs []error
	add := func(to amounts, key, origin, text string) {
		if text == "" {
			return
		}
		quantity, err := ParseQuantity(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s%s: %w", settingsPrefix, origin, err))
		}
		to[key] = amount{quantity, origin}
	}
	for _, setting := range settings.ResourceSettings() {
		add(defaults, setting.Key, setting.Key, *setting.Value)
		add(ceilings, setting.Key, setting.CeilingKey(), *setting.Ceiling)
	}
	for request, limit := range defaults.conflicts {
		errs = append(errs, fmt.Errorf("%s%s: %s is above %s, so no pod could be created", settingsPrefix, request.origin, &request.quantity, limit))
	}
	return defaults, ceilings, errors.Join(errs...)
}

// hugeExponent matches a quantity that would keep the parser busy for minutes.
var hugeExponent = regexp.MustCompile(`[eE][+-]?\d{3}`)

// ParseQuantity parses a Kubernetes quantity. It refuses one that is negative, or too long or large to be meant.
func ParseQuantity(text string) (resource.Quantity, error) {
	if len(text) <= 40 && !hugeExponent.MatchString(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() >= 0 {
			return quantity, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%.40q is not a quantity such as 500m or 2Gi", text)
}

// conflicts yields each request that is above its limit.
func (a amounts) conflicts(yield func(request, limit amount) bool) {
	for _, prefix := range []resourceKeyPrefix{buildKeyPrefix, helperKeyPrefix, serviceKeyPrefix, podKeyPrefix} {
		for _, name := range resourceNames {
			requestKey, limitKey := prefix.keys(name)
			request := a[requestKey]
			limit, limited := a[limitKey]
			if !limited || request.quantity.Cmp(limit.quantity) <= 0 {
				continue
			}
			if !yield(request, limit) {
				return
			}
		}
	}
}

// raisedTo returns the amounts of the largest job that the ceilings allow.
func (a amounts) raisedTo(ceilings amounts) amounts {
	raised := maps.Clone(a)
	for key, ceiling := range ceilings {
		if current := raised[key]; ceiling.quantity.Cmp(current.quantity) > 0 {
			raised[key] = ceiling
		}
	}
	for _, prefix := range []resourceKeyPrefix{buildKeyPrefix, helperKeyPrefix, serviceKeyPrefix, podKeyPrefix} {
		for _, name := range resourceNames {
			requestKey, limitKey := prefix.keys(name)
			request, requested := raised[requestKey]
			_, configured := a[requestKey]
			// A request can be no more than its limit, and is the limit where the job sets only that.
			if limit, limited := raised[limitKey]; requested && limited && (!configured || request.quantity.Cmp(limit.quantity) > 0) {
				raised[requestKey] = limit
			}
		}
	}
	return raised
}

func (a amounts) requirements(prefix resourceKeyPrefix) corev1.ResourceRequirements {
	var requirements corev1.ResourceRequirements
	add := func(list *corev1.ResourceList, name corev1.ResourceName, key string) {
		if amount, set := a[key]; set {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			(*list)[name] = amount.quantity
		}
	}
	for _, name := range resourceNames {
		request, limit := prefix.keys(name)
		add(&requirements.Requests, name, request)
		add(&requirements.Limits, name, limit)
	}
	return requirements
}

// resourceVariable finds the setting that a job's variable stands for.
func resourceVariable(name string) (config.ResourceSetting, bool) {
	index := slices.IndexFunc(resourceSettings, func(setting config.ResourceSetting) bool {
		return name == variablePrefix+strings.ToUpper(setting.Key)
	})
	if index < 0 {
		return config.ResourceSetting{}, false
	}
	return resourceSettings[index], true
}

// resourceSettings lists the settings for requests and limits. Only their keys are used.
var resourceSettings = new(config.Kubernetes).ResourceSettings()
