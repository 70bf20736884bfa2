package operator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/status"
)

// Nothing here makes a call.

const (
	// reloadTime is how long after a reload a job may still arrive under the earlier config.
	reloadTime = 5 * time.Second
	// blindTime is how long a manager that cannot be asked is given to reload.
	blindTime = 3 * time.Minute
)

// managerPod has a nil report if the manager did not answer.
type managerPod struct {
	*corev1.Pod
	report *status.Report
}

type managers []managerPod

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (m managerPod) condition(kind corev1.PodConditionType) corev1.PodCondition {
	if at := slices.IndexFunc(m.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); at >= 0 {
		return m.Status.Conditions[at]
	}
	return corev1.PodCondition{}
}

func (m managerPod) container() corev1.ContainerStatus {
	if at := slices.IndexFunc(m.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == "runner" }); at >= 0 {
		return m.Status.ContainerStatuses[at]
	}
	return corev1.ContainerStatus{}
}

func (m managerPod) isReady() bool {
	return m.DeletionTimestamp == nil && m.condition(corev1.PodReady).Status == corev1.ConditionTrue
}

func (m managerPod) hasCrashed() bool {
	c := m.container()
	return c.State.Running == nil && cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated) != nil
}

func (m managerPod) isBehind(checksum string) bool {
	return m.report != nil && m.report.Managers[0].Config.Checksum != checksum
}

// trouble is nil for a manager that is well, or only starting.
func (m managerPod) trouble() *desired.Problem {
	c := m.container()
	waiting, last := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}), cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	switch scheduled := m.condition(corev1.PodScheduled); {
	case scheduled.Status == corev1.ConditionFalse:
		return desired.Problemf(v1beta2.ReasonUnschedulable, "no node can run a manager: %s", scheduled.Message)
	case strings.Contains(waiting.Reason, "Image"):
		return desired.Problemf(v1beta2.ReasonImageUnavailable, "the image %s cannot be pulled: %s", m.Spec.Containers[0].Image, waiting.Message)
	case strings.HasSuffix(waiting.Reason, "Error"):
		return desired.Problemf(v1beta2.ReasonManagerFailed, "a manager cannot start: %s", waiting.Message)
	case last != nil && !m.isReady() && (m.report == nil || m.report.Managers[0].Phase == status.Starting):
		return desired.Problemf(v1beta2.ReasonManagerFailed, "a manager exited with %s: %s", cmp.Or(last.Reason, "no reason"), lastWords(last.Message))
	case m.report != nil:
		return complaint(m.report)
	}
	return nil
}

// lastWords returns the error with which the program ended, out of the end of its log.
func lastWords(log string) string {
	if at := strings.LastIndex("\n"+log, "\nberth: "); at >= 0 {
		log = log[at+len("berth: "):]
	}
	return strings.TrimSpace(log)
}

func complaint(report *status.Report) *desired.Problem {
	if failure := report.Managers[0].Config.Error; failure != "" {
		return desired.Problemf(v1beta2.ReasonInvalidSpec, "the managers keep their earlier config: %s", failure)
	}
	for _, r := range report.Runners {
		why := cmp.Or(r.Stale, r.Trouble)
		for _, cell := range r.Cells {
			why = cmp.Or(why, cell.Stale)
		}
		if len(r.Cells) > 0 && !slices.ContainsFunc(r.Cells, func(cell status.Cell) bool { return cell.State != status.Down }) {
			why = cmp.Or(why, r.Cells[0].Why)
		}
		if why != "" && why != status.IsStarting {
			return desired.Problemf(v1beta2.ReasonRunnerFailing, "runner %s: %s", r.Name, strings.TrimPrefix(why, "runner "+r.Name+": "))
		}
	}
	return nil
}

// verdict is the Ready condition.
type verdict struct {
	*desired.Problem
	ready    bool
	replicas int32
	// aside is another manager's trouble while one is ready, as in a rollout that is stuck. It may be nil.
	aside *desired.Problem
}

// judge takes a nil Deployment for one that was not made.
func (all managers) judge(deployment *appsv1.Deployment, checksum string) (v verdict) {
	var trouble *desired.Problem
	for _, m := range all {
		if m.DeletionTimestamp != nil {
			continue
		}
		own := m.trouble()
		if trouble = cmp.Or(trouble, own); own == nil && m.isReady() {
			v.replicas++
		}
	}
	if deployment != nil {
		for _, c := range deployment.Status.Conditions { // the Deployment has this one from its ReplicaSet
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				trouble = cmp.Or(trouble, desired.Problemf(v1beta2.ReasonPodRefused, "the cluster refuses a manager's pod: %s", c.Message))
			}
		}
	}
	switch v.ready = v.replicas > 0; {
	case v.ready && all.areBehind(checksum):
		v.Problem, v.aside = desired.Problemf(v1beta2.ReasonReloading, "the managers are about to load a new config"), trouble
	case v.ready:
		v.Problem, v.aside = desired.Problemf(v1beta2.ReasonReconciled, "a manager runs, and GitLab accepts its token"), trouble
	case trouble != nil:
		v.Problem = trouble
	case deployment != nil && *deployment.Spec.Replicas == 0:
		v.Problem = desired.Problemf(v1beta2.ReasonScaledToZero, "replicas is 0")
	default:
		v.Problem = desired.Problemf(v1beta2.ReasonStarting, "waiting for a manager to be ready")
	}
	return v
}

// untilMovedOn returns 0 if no manager or job uses an earlier config any more, and otherwise when to look again.
func (all managers) untilMovedOn(checksum string, now time.Time) (wait time.Duration) {
	for _, m := range all {
		if m.report == nil {
			if told, when := m.nudged(); m.container().State.Running != nil && (told != checksum || now.Sub(when) < blindTime) {
				return shortly
			}
			continue
		}
		config := m.report.Managers[0].Config
		settled := config.Read.Add(reloadTime)
		if config.Checksum != checksum || m.report.Time.Before(settled) {
			wait = soon
		}
		for _, r := range m.report.Runners {
			if config.Error != "" || r.Stale != "" || slices.ContainsFunc(r.Jobs, func(job status.Job) bool { return job.Accepted.Before(settled) }) {
				return reloadTime
			}
		}
	}
	return wait
}

func (all managers) areBehind(checksum string) bool {
	return slices.ContainsFunc(all, func(m managerPod) bool { return m.DeletionTimestamp == nil && m.isBehind(checksum) })
}
