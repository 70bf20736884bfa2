package check

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
)

// exceeds reports whether both are quantities, and the first is the larger.
func exceeds(a, b string) bool {
	first, errA := jobpod.ParseQuantity(a)
	second, errB := jobpod.ParseQuantity(b)
	return errA == nil && errB == nil && first.Cmp(second) > 0
}

// compareResources reports a request above its limit, and an *_overwrite_max_allowed below its default.
func (e entry) compareResources() {
	settings := e.runner.Kubernetes.ResourceSettings()
	for pair := range slices.Chunk(settings, 2) {
		request, limit := pair[0], pair[1]
		if exceeds(*request.Value, *limit.Value) {
			e.Add(request.Value, config.SeverityError, CodeRequestAboveLimit,
				"%s is above %s (%s), so the API server refuses the pod; lower the request or raise the limit", *request.Value, limit.Key, *limit.Value)
		}
	}
	for _, setting := range settings {
		if exceeds(*setting.Value, *setting.Ceiling) {
			e.warn(setting.Ceiling, CodeLowCeiling, "%s is below %s (%s), so a job that asks for what it gets by default fails; raise it to at least %[3]s",
				*setting.Ceiling, setting.Key, *setting.Value)
		}
	}
}

// adviseOnResources warns of missing requests and limits. It also looks at the pod, if there is one, since a patch can set them too.
func (e entry) adviseOnResources(pod *corev1.Pod) {
	k := &e.runner.Kubernetes
	var patched corev1.ResourceRequirements
	if pod != nil && len(pod.Spec.Containers) > 0 {
		build := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "build" })
		patched = pod.Spec.Containers[max(build, 0)].Resources
	}
	has := func(amounts corev1.ResourceList, name corev1.ResourceName, fields ...*string) bool {
		_, found := amounts[name]
		return found || slices.ContainsFunc(fields, func(field *string) bool { return *field != "" || e.isUnread(field) })
	}
	// A limit with no request is the request as well.
	limitsMemory := has(patched.Limits, corev1.ResourceMemory, &k.MemoryLimit, &k.PodMemoryLimit)
	reservesMemory := limitsMemory || has(patched.Requests, corev1.ResourceMemory, &k.MemoryRequest, &k.PodMemoryRequest)
	reservesCPU := has(patched.Limits, corev1.ResourceCPU, &k.CPULimit, &k.PodCPULimit) || has(patched.Requests, corev1.ResourceCPU, &k.CPURequest, &k.PodCPURequest)

	const noRequests = "jobs reserve no %s, so the scheduler crowds them onto busy nodes and no autoscaler adds one; set %s"
	switch {
	case !reservesCPU && !reservesMemory:
		e.warn(&k.CPURequest, CodeNoRequests, noRequests, "CPU or memory", "cpu_request and memory_request")
	case !reservesCPU:
		e.warn(&k.CPURequest, CodeNoRequests, noRequests, "CPU", "cpu_request")
	case !reservesMemory:
		e.warn(&k.MemoryRequest, CodeNoRequests, noRequests, "memory", "memory_request")
	}
	if !limitsMemory {
		e.warn(&k.MemoryLimit, CodeNoLimits, "jobs have no memory limit, so one can take its node's memory and get other pods evicted; set memory_limit")
	}
}

// requestsAboveLimits returns a line for each request that the API server would refuse.
func requestsAboveLimits(pod *corev1.Pod) []string {
	var problems []string
	compare := func(owner string, resources corev1.ResourceRequirements) {
		for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
			request := resources.Requests[name]
			if limit, ok := resources.Limits[name]; ok && request.Cmp(limit) > 0 {
				problems = append(problems, fmt.Sprintf("the %s request of %s (%s) is above its limit (%s), so the API server refuses the pod",
					name, owner, &request, &limit))
			}
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		compare("container "+container.Name, container.Resources)
	}
	if pod.Spec.Resources != nil {
		compare("the pod", *pod.Spec.Resources)
	}
	return problems
}
