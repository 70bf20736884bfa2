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

// unit is one pod's worth: what is reserved for a job that is not known yet.
type unit struct {
	*sizer
	settings *config.Kubernetes
	usual    shapedPod
	// largest is usual, unless overrides allow more and the runner reserves for that.
	largest  shapedPod
	replaced corev1.ResourceList
}

func newUnit(c *client, runner *config.Runner, agentImage string) (*unit, error) {
	settings := &runner.Kubernetes
	usual, largest, err := jobpod.Extremes(runner, agentImage)
	if err != nil {
		return nil, err
	}
	if settings.Capacity.Reserve == "default" {
		largest = usual
	}
	usual.Namespace = c.namespace
	largest.Namespace = c.namespace // a job's own does not exist yet
	u := &unit{
		sizer:    newSizer(c, settings),
		settings: settings,
		usual:    shaped(usual),
		largest:  shaped(largest),
		replaced: corev1.ResourceList{},
	}
	for name, text := range settings.Capacity.Reservation {
		if u.replaced[capacity.Canonical(corev1.ResourceName(name))], err = jobpod.ParseQuantity(text); err != nil {
			return nil, fmt.Errorf("capacity.reservation: %s: %w", name, err)
		}
	}
	return u, nil
}

// reservation returns the size to hold under those quotas, and what its owner should know about that choice.
func (u *unit) reservation(quotas capacity.Quotas) (_ measurement, advice string) {
	usual := u.estimate(u.usual)
	largest := u.estimate(u.largest)
	largest = measurement{largest.AtLeast(usual.Amounts).With(u.replaced), largest.final && usual.final}
	if never := quotas.Exceeded(largest.Size); never != nil && quotas.Exceeded(usual.Size) == nil {
		return usual, fmt.Sprintf("The configured size is reserved, since the largest could never fit: %v. A larger job waits for quota", never)
	}
	if stranded := quotas.Stranded(largest.Size, usual.Size); stranded != "" {
		advice = fmt.Sprintf(`Reserving for the largest job can leave %s unused. To use it, set reserve = "default" in [runners.kubernetes.capacity]; `+
			"a larger job then waits for quota", stranded)
	}
	return largest, advice
}

// calibrate makes the dry runs that are still needed. Its error is the usual pod's. Unless that may pass, no job could run.
func (u *unit) calibrate(ctx context.Context) error {
	_, err := u.measure(ctx, u.usual)
	if err != nil && !mayBeAcceptedLater(err) && u.jobsMayPass(err) {
		u.settle(u.usual)
		err = nil
	}
	if u.largest.shape != u.usual.shape {
		if _, err := u.measure(ctx, u.largest); err != nil && !mayBeAcceptedLater(err) {
			u.settle(u.largest)
		}
	}
	return err
}

// jobsMayPass reports whether a refusal is about something that real jobs choose for themselves.
func (u *unit) jobsMayPass(refusal error) bool {
	message := strings.ToLower(refusal.Error())
	return u.settings.NamespaceOverwriteAllowed != "" || strings.Contains(message, "image") ||
		u.settings.ServiceAccountOverwriteAllowed != "" && strings.Contains(message, "serviceaccount")
}
