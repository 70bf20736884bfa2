package jobpod

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/sizing"
)

// sizingOrigin is the origin of an amount that sizing has set.
const sizingOrigin = "sizing"

// parseSizingBounds returns the bounds of each resource that is sized, or nil if sizing is off.
func parseSizingBounds(settings config.Sizing, configured amounts) (sizing.Bounds, error) {
	if !settings.Enabled {
		return nil, nil
	}
	bounds := sizing.Bounds{}
	err := errors.Join(
		addSizingRange(bounds, corev1.ResourceMemory, settings.MinMemoryRequest, settings.MaxMemoryRequest, "64Mi", configured),
		addSizingRange(bounds, corev1.ResourceCPU, settings.MinCPURequest, settings.MaxCPURequest, "100m", configured),
	)
	if err == nil && len(bounds) == 0 {
		err = fmt.Errorf("%ssizing: there is nothing to size; set memory_request or cpu_request, or give an upper bound in max_memory_request or max_cpu_request", settingsPrefix)
	}
	return bounds, err
}

// addSizingRange adds one resource's bounds, unless nothing gives it an upper one.
func addSizingRange(bounds sizing.Bounds, name corev1.ResourceName, lower, upper, defaultLower string, configured amounts) (err error) {
	requestKey, limitKey := buildKeyPrefix.keys(name)
	fail := func(bound string, err error) error {
		return fmt.Errorf("%ssizing.%s_%s: %w", settingsPrefix, bound, requestKey, err)
	}
	limit, isLimited := configured[limitKey]
	r := sizing.Range{Max: limit.quantity}
	if request, isSet := configured[requestKey]; isSet {
		r.Max = request.quantity
	}
	if upper != "" {
		if r.Max, err = ParseQuantity(upper); err != nil {
			return fail("max", err)
		}
	}
	if r.Min, err = ParseQuantity(cmp.Or(lower, defaultLower)); err != nil {
		return fail("min", err)
	}
	switch {
	case r.Max.IsZero() && lower == "" && upper == "":
		return nil
	case r.Max.IsZero():
		return fail("max", errors.New("must be above 0"))
	case r.Min.IsZero():
		return fail("min", errors.New("must be above 0"))
	case isLimited && r.Max.Cmp(limit.quantity) > 0:
		return fail("max", fmt.Errorf("%s is above %s, and a request cannot be above its limit", &r.Max, limit))
	case r.Min.Cmp(r.Max) > 0 && lower != "":
		return fail("min", fmt.Errorf("%s is above the upper bound of %s", &r.Min, &r.Max))
	case r.Min.Cmp(r.Max) > 0:
		r.Min = r.Max
	}
	bounds[name] = r
	return nil
}

// raisedForSizing returns the amounts with the build container's requests as high as sizing may set them.
func (a amounts) raisedForSizing(bounds sizing.Bounds) amounts {
	raised := maps.Clone(a)
	for name, r := range bounds {
		if requested := a.buildRequest(name); r.Max.Cmp(requested) > 0 {
			key, _ := buildKeyPrefix.keys(name)
			raised[key] = amount{r.Max, sizingOrigin}
		}
	}
	return raised
}

// buildRequest returns what the build container requests of a resource. A limit stands in for a request that is not set, as in Kubernetes.
func (a amounts) buildRequest(name corev1.ResourceName) resource.Quantity {
	requestKey, limitKey := buildKeyPrefix.keys(name)
	if request, isSet := a[requestKey]; isSet {
		return request.quantity
	}
	return a[limitKey].quantity
}

// SizingFor returns the bounds for one job, and what it requests without sizing. They leave out a request that the job sets itself,
// and stay within its limits. Its error is a *job.Failure.
func (t *Template) SizingFor(plan *job.Plan) (_ sizing.Bounds, unsized corev1.ResourceList, _ error) {
	settings, err := t.applyOverrides(plan)
	if err != nil {
		return nil, nil, err
	}
	bounds := sizing.Bounds{}
	unsized = corev1.ResourceList{}
	for name, r := range t.sizingBounds {
		if !settings.isSized(name) {
			continue
		}
		_, limitKey := buildKeyPrefix.keys(name)
		if limit, isLimited := settings.amounts[limitKey]; isLimited {
			r = r.AtMost(limit.quantity)
		}
		bounds[name] = r
		unsized[name] = settings.amounts.buildRequest(name)
	}
	return bounds, unsized, nil
}

// WithRequests returns a template whose build container has those requests. They must be within the bounds that SizingFor gives.
func (t *Template) WithRequests(requests corev1.ResourceList) *Template {
	sized := *t
	sized.sizedRequests = requests
	return &sized
}

// isSized reports whether sizing sets the job's request for a resource, which it leaves to a job that sets its own.
func (s *jobSettings) isSized(name corev1.ResourceName) bool {
	key, _ := buildKeyPrefix.keys(name)
	_, hasBounds := s.template.sizingBounds[name]
	return hasBounds && !strings.HasPrefix(s.amounts[key].origin, variablePrefix)
}

func (s *jobSettings) applySizedRequests() {
	for name, quantity := range s.template.sizedRequests {
		key, _ := buildKeyPrefix.keys(name)
		s.amounts[key] = amount{quantity, sizingOrigin}
	}
}

// SmallestSizedPod returns the pod of a job that sizing has taken down to its lower bounds. It fails if a patch would undo that.
func SmallestSizedPod(runner *config.Runner, agentImage string) (*corev1.Pod, error) {
	t, permissive, image, err := templateForAnyImage(runner, agentImage)
	if err != nil {
		return nil, err
	}
	lowest := corev1.ResourceList{}
	for name, r := range t.sizingBounds {
		lowest[name] = r.Min
	}
	_, objects, err := t.WithRequests(lowest).sample(permissive, samplePayload(image, nil))
	if err != nil {
		return nil, err
	}
	requests := findContainer(objects.Pod.Spec.Containers, BuildName).Resources.Requests
	for name, wanted := range lowest {
		if !wanted.Equal(requests[name]) {
			return nil, fmt.Errorf("%ssizing: a pod_spec patch sets the build container's request for %s, so it cannot be sized", settingsPrefix, name)
		}
	}
	return objects.Pod, nil
}
