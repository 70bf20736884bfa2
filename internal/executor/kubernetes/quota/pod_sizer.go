package quota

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
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

// podSizer measures what admission charges for pods, with all that it adds: a LimitRange's defaults, a RuntimeClass's overhead,
// injected sidecars. It makes one dry run for each sizeKey.
type podSizer struct {
	client *kubeapi.Client
	// objects are the counts of what a job creates besides its pod.
	objects []corev1.ResourceName

	mu       sync.Mutex
	measured map[string]MeasuredSize // by sizeKey
}

// MeasuredSize is a pod's size. It is only a lower bound unless it is final.
type MeasuredSize struct {
	capacity.Size
	final bool
}

// PodWithSizeKey is a pod before admission, with a key that is the same for all pods with the same requests and limits.
type PodWithSizeKey struct {
	pod     *corev1.Pod
	sizeKey string
}

func newPodSizer(c *kubeapi.Client, settings *config.Kubernetes) *podSizer {
	s := &podSizer{client: c, objects: []corev1.ResourceName{capacity.SecretCount}, measured: map[string]MeasuredSize{}}
	if settings.PodDisruptionBudget {
		s.objects = append(s.objects, capacity.BudgetCount)
	}
	return s
}

// WithSizeKey returns the pod with the key of its present requests and limits.
func WithSizeKey(pod *corev1.Pod) PodWithSizeKey {
	var key strings.Builder
	fmt.Fprint(&key, pod.Spec.Resources)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		fmt.Fprint(&key, &container.Resources)
	}
	return PodWithSizeKey{pod, key.String()}
}

// estimate returns what is known of a pod's size, or else what its spec says. It makes no call.
func (s *podSizer) estimate(p PodWithSizeKey) MeasuredSize {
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
	return MeasuredSize{Size: capacity.SizeOf(pod, s.objects...)}
}

func pointersTo(containers []corev1.Container) (pointers []*corev1.Container) {
	for i := range containers {
		pointers = append(pointers, &containers[i])
	}
	return pointers
}

// measure returns a pod's size, by a dry run unless that is known. With the dry run's error it returns a lower bound:
// a full quota refuses a dry run too, but names the amounts that were too much.
func (s *podSizer) measure(ctx context.Context, p PodWithSizeKey) (MeasuredSize, error) {
	m := s.estimate(p)
	if m.final {
		return m, nil
	}
	var admitted corev1.Pod
	err := s.client.Do(ctx, kubeapi.Request{Call: kubeapi.CreatePod, Body: p.pod, DryRun: true, Into: &admitted})
	if err == nil {
		return s.recordAdmitted(p, &admitted), nil
	}
	requested, _ := capacity.ParseQuotaError(err.Error())
	m.Size = m.AtLeast(requested)
	s.store(p, m)
	return m, err
}

// recordAdmitted takes a pod's final size from the API server's answer.
func (s *podSizer) recordAdmitted(p PodWithSizeKey, admitted *corev1.Pod) MeasuredSize {
	m := MeasuredSize{capacity.SizeOf(admitted, s.objects...), true}
	s.store(p, m)
	return m
}

// acceptEstimate makes the estimate final, for a pod that no dry run will measure.
func (s *podSizer) acceptEstimate(p PodWithSizeKey) {
	s.store(p, MeasuredSize{s.estimate(p).Size, true})
}

// store remembers a measurement. It starts afresh when it holds too many.
func (s *podSizer) store(p PodWithSizeKey, m MeasuredSize) {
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
