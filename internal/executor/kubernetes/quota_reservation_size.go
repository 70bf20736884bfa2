package kubernetes

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
)

// reservationSize chooses how much to reserve for a job that is not known yet.
type reservationSize struct {
	*podSizer
	settings *config.Kubernetes
	// usual is the pod of a job that overrides nothing.
	usual keyedPod
	// largest is the pod of a job that asks for all that it may. With reserve = "default", it is usual.
	largest keyedPod
	// overrides are the amounts of capacity.reservation.
	overrides corev1.ResourceList
}

func newReservationSize(c *client, runner *config.Runner, agentImage string) (*reservationSize, error) {
	settings := &runner.Kubernetes
	usual, largest, err := jobpod.UsualAndLargest(runner, agentImage)
	if err != nil {
		return nil, err
	}
	if settings.Capacity.Reserve == "default" {
		largest = usual
	}
	// A job's own namespace does not exist yet.
	usual.Namespace = c.namespace
	largest.Namespace = c.namespace
	r := &reservationSize{
		podSizer:  newPodSizer(c, settings),
		settings:  settings,
		usual:     withSizeKey(usual),
		largest:   withSizeKey(largest),
		overrides: corev1.ResourceList{},
	}
	for name, text := range settings.Capacity.Reservation {
		if r.overrides[capacity.Canonical(corev1.ResourceName(name))], err = jobpod.ParseQuantity(text); err != nil {
			return nil, fmt.Errorf("capacity.reservation: %s: %w", name, err)
		}
	}
	return r, nil
}

// choose returns the size to reserve under those quotas, and any warning about that choice.
func (r *reservationSize) choose(quotas capacity.Quotas) (_ measurement, advice string) {
	usual := r.estimate(r.usual)
	largest := r.estimate(r.largest)
	largest = measurement{largest.AtLeast(usual.Amounts).With(r.overrides), largest.final && usual.final}
	if tooLarge := quotas.Exceeded(largest.Size); tooLarge != nil && quotas.Exceeded(usual.Size) == nil {
		return usual, fmt.Sprintf("The configured size is reserved, since the largest could never fit: %v. A larger job waits for quota", tooLarge)
	}
	if stranded := quotas.Stranded(largest.Size, usual.Size); stranded != "" {
		advice = fmt.Sprintf(`Reserving for the largest job can leave %s unused. To use it, set reserve = "default" in [runners.kubernetes.capacity]; `+
			"a larger job then waits for quota", stranded)
	}
	return largest, advice
}

// measurePods makes the dry runs that are still needed. It returns the error for the usual pod:
// unless mayBeAcceptedLater is true of that, no job could run.
func (r *reservationSize) measurePods(ctx context.Context) error {
	_, err := r.measure(ctx, r.usual)
	if err != nil && !mayBeAcceptedLater(err) && r.dependsOnJob(err) {
		r.acceptEstimate(r.usual)
		err = nil
	}
	if r.largest.sizeKey != r.usual.sizeKey {
		if _, err := r.measure(ctx, r.largest); err != nil && !mayBeAcceptedLater(err) {
			r.acceptEstimate(r.largest)
		}
	}
	return err
}

// dependsOnJob reports whether a refusal is about something that real jobs choose for themselves.
func (r *reservationSize) dependsOnJob(refusal error) bool {
	message := strings.ToLower(refusal.Error())
	return r.settings.NamespaceOverwriteAllowed != "" || strings.Contains(message, "image") ||
		r.settings.ServiceAccountOverwriteAllowed != "" && strings.Contains(message, "serviceaccount")
}
