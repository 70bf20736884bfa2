package kubernetes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
)

// podSizer measures what admission charges for pods, with all that it adds: a LimitRange's defaults, a RuntimeClass's overhead,
// injected sidecars. It makes one dry run for each sizeKey.
type podSizer struct {
	client *client
	// objects are the counts of what a job creates besides its pod.
	objects []corev1.ResourceName

	mu       sync.Mutex
	measured map[string]measurement // by sizeKey
}

// measurement is a pod's size. It is only a lower bound unless it is final.
type measurement struct {
	capacity.Size
	final bool
}

// keyedPod is a pod before admission, with a key that is the same for all pods with the same requests and limits.
type keyedPod struct {
	pod     *corev1.Pod
	sizeKey string
}

func newPodSizer(c *client, settings *config.Kubernetes) *podSizer {
	s := &podSizer{client: c, objects: []corev1.ResourceName{capacity.SecretCount}, measured: map[string]measurement{}}
	if settings.PodDisruptionBudget {
		s.objects = append(s.objects, capacity.BudgetCount)
	}
	return s
}

func withSizeKey(pod *corev1.Pod) keyedPod {
	var key strings.Builder
	fmt.Fprint(&key, pod.Spec.Resources)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		fmt.Fprint(&key, &container.Resources)
	}
	return keyedPod{pod, key.String()}
}

// estimate returns what is known of a pod's size, or else what its spec says. It makes no call.
func (s *podSizer) estimate(p keyedPod) measurement {
	s.mu.Lock()
	known, ok := s.measured[p.sizeKey]
	s.mu.Unlock()
	if ok {
		return known
	}
	pod := p.pod.DeepCopy()
	for _, container := range slices.Concat(pointersTo(pod.Spec.InitContainers), pointersTo(pod.Spec.Containers)) {
		requests := container.Resources.Limits.DeepCopy() // a limit with no request is the request as well
		if requests == nil {
			continue
		}
		maps.Copy(requests, container.Resources.Requests)
		container.Resources.Requests = requests
	}
	return measurement{Size: capacity.SizeOf(pod, s.objects...)}
}

func pointersTo(containers []corev1.Container) (pointers []*corev1.Container) {
	for i := range containers {
		pointers = append(pointers, &containers[i])
	}
	return pointers
}

// measure returns a pod's size, by a dry run unless that is known. With the dry run's error it returns a lower bound:
// a full quota refuses a dry run too, but names the amounts that were too much.
func (s *podSizer) measure(ctx context.Context, p keyedPod) (measurement, error) {
	m := s.estimate(p)
	if m.final {
		return m, nil
	}
	var admitted corev1.Pod
	err := s.client.do(ctx, request{call: createPod, body: p.pod, dryRun: true, into: &admitted})
	if err == nil {
		return s.recordAdmitted(p, &admitted), nil
	}
	requested, _ := capacity.ParseQuotaError(err.Error())
	m.Size = m.AtLeast(requested)
	s.store(p, m)
	return m, err
}

// recordAdmitted takes a pod's final size from the API server's answer.
func (s *podSizer) recordAdmitted(p keyedPod, admitted *corev1.Pod) measurement {
	m := measurement{capacity.SizeOf(admitted, s.objects...), true}
	s.store(p, m)
	return m
}

// acceptEstimate makes the estimate final, for a pod that no dry run will measure.
func (s *podSizer) acceptEstimate(p keyedPod) { s.store(p, measurement{s.estimate(p).Size, true}) }

// store remembers a measurement. It starts afresh when it holds too many.
func (s *podSizer) store(p keyedPod, m measurement) {
	const maxEntries = 1000
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.measured) == maxEntries {
		clear(s.measured)
	}
	s.measured[p.sizeKey] = m
}

// reset forgets all measurements.
func (s *podSizer) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.measured)
}
