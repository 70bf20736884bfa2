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

// sizer knows what admission charges for pods, with all that it adds: a LimitRange's defaults, a RuntimeClass's overhead,
// injected sidecars. It asks once for each shape of pod, by a dry run.
type sizer struct {
	client *client
	// objects are what a job has besides its pod.
	objects []corev1.ResourceName

	mu    sync.Mutex
	known map[string]measurement // by shape
}

// measurement is a lower bound unless it is final.
type measurement struct {
	capacity.Size
	final bool
}

// shapedPod is a pod as it is submitted, and what sets it apart from pods of another size.
type shapedPod struct {
	pod   *corev1.Pod
	shape string
}

func newSizer(c *client, settings *config.Kubernetes) *sizer {
	s := &sizer{client: c, objects: []corev1.ResourceName{capacity.SecretCount}, known: map[string]measurement{}}
	if settings.PodDisruptionBudget {
		s.objects = append(s.objects, capacity.BudgetCount)
	}
	return s
}

func shaped(pod *corev1.Pod) shapedPod {
	var shape strings.Builder
	fmt.Fprint(&shape, pod.Spec.Resources)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		fmt.Fprint(&shape, &container.Resources)
	}
	return shapedPod{pod, shape.String()}
}

// estimate makes no call.
func (s *sizer) estimate(p shapedPod) measurement {
	s.mu.Lock()
	known, ok := s.known[p.shape]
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

// measure returns the best that is known, and any error of the dry run. A full quota refuses that too, but names what was too much.
func (s *sizer) measure(ctx context.Context, p shapedPod) (measurement, error) {
	m := s.estimate(p)
	if m.final {
		return m, nil
	}
	var admitted corev1.Pod
	err := s.client.do(ctx, request{call: createPod, body: p.pod, dryRun: true, into: &admitted})
	if err == nil {
		return s.learn(p, &admitted), nil
	}
	requested, _ := capacity.Refusal(err.Error())
	m.Size = m.AtLeast(requested)
	s.remember(p, m)
	return m, err
}

// learn takes a pod's size from the API server's answer.
func (s *sizer) learn(p shapedPod, admitted *corev1.Pod) measurement {
	m := measurement{capacity.SizeOf(admitted, s.objects...), true}
	s.remember(p, m)
	return m
}

// settle gives up on a pod that no dry run will measure.
func (s *sizer) settle(p shapedPod) { s.remember(p, measurement{s.estimate(p).Size, true}) }

func (s *sizer) remember(p shapedPod, m measurement) {
	const most = 1000
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.known) == most {
		clear(s.known)
	}
	s.known[p.shape] = m
}

func (s *sizer) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.known)
}
