package quota

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

// ReservationSizer chooses how much to reserve for a job that is not known yet.
type ReservationSizer struct {
	*podSizer
	settings *config.Kubernetes
	// usual is the pod of a job that overrides nothing.
	usual PodWithSizeKey
	// largest is the pod of a job that asks for all that it may. With reserve = "default", it is usual.
	largest PodWithSizeKey
	// overrides are the amounts of capacity.reservation.
	overrides corev1.ResourceList
}

// NewReservationSizer builds the entry's usual and largest pods, for the client's namespace. It makes no call.
func NewReservationSizer(c *kubeapi.Client, runner *config.Runner, agentImage string) (*ReservationSizer, error) {
	settings := &runner.Kubernetes
	usual, largest, err := jobpod.UsualAndLargest(runner, agentImage)
	if err != nil {
		return nil, err
	}
	if settings.Capacity.Reserve == "default" {
		largest = usual
	}
	// A job's own namespace does not exist yet.
	usual.Namespace = c.Namespace
	largest.Namespace = c.Namespace
	r := &ReservationSizer{
		podSizer:  newPodSizer(c, settings),
		settings:  settings,
		usual:     WithSizeKey(usual),
		largest:   WithSizeKey(largest),
		overrides: corev1.ResourceList{},
	}
	for name, text := range settings.Capacity.Reservation {
		if r.overrides[capacity.Canonical(corev1.ResourceName(name))], err = jobpod.ParseQuantity(text); err != nil {
			return nil, fmt.Errorf("capacity.reservation: %s: %w", name, err)
		}
	}
	return r, nil
}

// UsualPod returns the pod of a job that overrides nothing, before admission. It must not be changed.
func (r *ReservationSizer) UsualPod() *corev1.Pod { return r.usual.pod }

// UsualSize returns what is known of that pod's size. It makes no call.
func (r *ReservationSizer) UsualSize() capacity.Size { return r.estimate(r.usual).Size }

// DryRunUsualPod returns the usual pod as admission leaves it, and records its size.
func (r *ReservationSizer) DryRunUsualPod(ctx context.Context) (*corev1.Pod, error) {
	var admitted corev1.Pod
	if err := r.client.Do(ctx, kubeapi.Request{Call: kubeapi.CreatePod, Body: r.usual.pod, DryRun: true, Into: &admitted}); err != nil {
		return nil, err
	}
	r.recordAdmitted(r.usual, &admitted)
	return &admitted, nil
}

// Choose returns the size to reserve under those quotas, and any warning about that choice.
func (r *ReservationSizer) Choose(quotas capacity.Quotas) (_ MeasuredSize, advice string) {
	usual := r.estimate(r.usual)
	largest := r.estimate(r.largest)
	largest = MeasuredSize{largest.AtLeast(usual.Amounts).With(r.overrides), largest.final && usual.final}
	if tooLarge := quotas.Exceeded(largest.Size); tooLarge != nil && quotas.Exceeded(usual.Size) == nil {
		return usual, fmt.Sprintf("The configured size is reserved, since the largest could never fit: %v. A larger job waits for quota", tooLarge)
	}
	if stranded := quotas.Stranded(largest.Size, usual.Size); stranded != "" {
		advice = fmt.Sprintf(`Reserving for the largest job can leave %s unused. To use it, set reserve = "default" in [runners.kubernetes.capacity]; `+
			"a larger job then waits for quota", stranded)
	}
	return largest, advice
}

// MeasurePods makes the dry runs that are still needed. It returns the error for the usual pod:
// unless kubeapi.MayBeAcceptedLater is true of that, no job could run.
func (r *ReservationSizer) MeasurePods(ctx context.Context) error {
	_, err := r.measure(ctx, r.usual)
	if err != nil && !kubeapi.MayBeAcceptedLater(err) && r.dependsOnJob(err) {
		r.acceptEstimate(r.usual)
		err = nil
	}
	if r.largest.sizeKey != r.usual.sizeKey {
		if _, err := r.measure(ctx, r.largest); err != nil && !kubeapi.MayBeAcceptedLater(err) {
			r.acceptEstimate(r.largest)
		}
	}
	return err
}

// dependsOnJob reports whether a refusal is about something that real jobs choose for themselves.
func (r *ReservationSizer) dependsOnJob(refusal error) bool {
	message := strings.ToLower(refusal.Error())
	return r.settings.NamespaceOverwriteAllowed != "" || strings.Contains(message, "image") ||
		r.settings.ServiceAccountOverwriteAllowed != "" && strings.Contains(message, "serviceaccount")
}
