package kubernetes

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/pausepods"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
)

const capacityKey = settingsKey + ".capacity"

// inspectQuotas reports which quotas apply to a job's pod, and whether the settings fit them.
func (o *observations) inspectQuotas(ctx context.Context, c *kubeapi.Client, settings *config.Kubernetes, sizes *quota.ReservationSizer, nodes []corev1.Node) {
	switch {
	case !settings.Capacity.IsOn():
		return
	case settings.NamespacePerJob:
		o.report(config.SeverityWarning, settingsKey+".namespace_per_job", "each job's namespace escapes the quotas, so jobs are taken whether or not there is room")
		return
	case settings.NamespaceOverwriteAllowed != "":
		o.report(config.SeverityWarning, settingsKey+".namespace_overwrite_allowed",
			"a job that names another namespace escapes the gate: it is taken when %s has room, whatever its own has", settings.Namespace)
	}
	quotas, err := quota.ReadQuotas(ctx, c)
	if err != nil {
		severity := config.SeverityWarning
		if settings.Capacity.IsExplicit() {
			severity = config.SeverityError
		}
		o.report(severity, capacityKey, "the quotas cannot be read, so they cannot be checked: %v", err)
		return
	}
	_ = sizes.MeasurePods(ctx) // inspectPod has reported on that pod
	reserved, advice := sizes.Choose(quotas)
	usual := sizes.UsualSize()
	if advice != "" {
		o.report(config.SeverityWarning, capacityKey+".reserve", "%s", advice)
	}
	if err := quota.CheckNamedQuota(settings.Capacity.Quota, quotas, reserved.Size); err != nil {
		o.report(config.SeverityError, capacityKey+".quota", "%v, so no job would be asked for", err)
	}
	if tooLarge := quotas.Exceeded(usual); tooLarge != nil {
		o.report(config.SeverityError, capacityKey, "no job could ever run: %v", tooLarge)
	}
	if len(settings.PausePods.Policies) > 0 {
		pause := capacity.SizeOf(jobpod.PausePod(sizes.UsualPod(), settings.PausePods, ""))
		if err := pausepods.CheckQuotas(settings.PausePods, quotas, pause, usual); err != nil {
			o.report(config.SeverityError, settingsKey+".autoscaler", "%v", err)
		}
	}
	view := capacity.View{Quotas: quotas}
	if len(quotas) > 0 {
		view.OtherPods, view.Headroom = quota.ReadOtherPods(ctx, c)
	}
	o.describeRoom(view, reserved.Size, usual, nodes)
}

// describeRoom reports what is free of each limit, and how many jobs fit.
func (o *observations) describeRoom(view capacity.View, reserved, usual capacity.Size, nodes []corev1.Node) {
	fit, limited := view.Fit(reserved, usual)
	if !limited {
		o.report(config.SeverityInfo, capacityKey, "no quota applies to a job's pod, so only concurrent and limit hold jobs back")
		return
	}
	for _, limit := range view.Quotas.LimitsFor(reserved) {
		hard := limit.Hard()
		room := view.Room(limit)
		each := limit.Of(usual)
		held := limit.Of(reserved)
		line := fmt.Sprintf("quota %s: %s of %s %s is free, and a job takes %s", limit.Quota(), &room, &hard, limit.Resource, &each)
		if !held.Equal(each) {
			line += fmt.Sprintf(" (%s is reserved until it is known)", &held)
		}
		if headroom := view.HeadroomOf(limit, reserved); !headroom.IsZero() {
			line += fmt.Sprintf("; jobs leave %s for a rollout of the managers", &headroom)
		}
		o.pass(capacityKey, "%s", line)
		if total, counts := allocatable(nodes, limit.Resource); counts && hard.Cmp(total) > 0 {
			o.report(config.SeverityWarning, capacityKey, "quota %s allows %s of %s, but the matching nodes hold %s, so accepted jobs would wait for a node; "+
				"lower it, unless an autoscaler adds the rest", limit.Quota(), &hard, limit.Resource, &total)
		}
	}
	all, _ := view.WithoutPods().Fit(reserved, usual)
	o.pass(capacityKey, "jobs that fit: %d now, and %d in an empty namespace", fit, all)
}

// allocatable adds up what the nodes have of a quota's resource.
// It is false if no node is known, and for a resource that nodes do not bound, such as limits.cpu.
func allocatable(nodes []corev1.Node, limited corev1.ResourceName) (total resource.Quantity, counts bool) {
	name, requested := strings.CutPrefix(string(capacity.Canonical(limited)), corev1.DefaultResourceRequestsPrefix)
	for _, node := range nodes {
		total.Add(node.Status.Allocatable[corev1.ResourceName(name)])
	}
	return total, len(nodes) > 0 && (requested || limited == corev1.ResourcePods)
}
