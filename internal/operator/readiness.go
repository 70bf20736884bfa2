package operator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/status"
)

// This file derives the Ready condition from pods and their reports. It has no I/O.

const (
	// reloadTime is how long after a reload a job may still arrive under the earlier config.
	reloadTime = 5 * time.Second
	// unreachableReloadTime is how long a manager that does not answer is assumed to need for a reload.
	unreachableReloadTime = 3 * time.Minute
	// listenTime is how long a manager may take to open its port.
	listenTime = 30 * time.Second
)

// managerPod is a manager's pod and its status report, which is nil if the manager did not answer.
type managerPod struct {
	*corev1.Pod
	report    *status.Report
	statusErr error
}

type managerPods []managerPod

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

func (m managerPod) hasOldConfig(checksum string) bool {
	return m.report != nil && m.report.Managers[0].Config.Checksum != checksum
}

// isUnreachable reports whether the manager did not answer, although it has had time to open its port.
func (m managerPod) isUnreachable(now time.Time) bool {
	running := m.container().State.Running
	return m.statusErr != nil && m.DeletionTimestamp == nil && (m.isReady() || running != nil && now.Sub(running.StartedAt.Time) > listenTime)
}

func (m managerPod) unreachable() *desired.Problem {
	return desired.Problemf(v1beta2.ReasonManagerUnreachable, "the operator cannot reach the manager %s at port %d (%v), "+
		"so it does not know whether that has loaded the config, or whether GitLab takes its tokens; let the operator through any NetworkPolicy",
		m.Name, desired.Port, m.statusErr)
}

// problem returns what is wrong with a manager, or nil if it is healthy or still starting.
func (m managerPod) problem() *desired.Problem {
	c := m.container()
	waiting := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
	last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	switch scheduled := m.condition(corev1.PodScheduled); {
	case scheduled.Status == corev1.ConditionFalse:
		return desired.Problemf(v1beta2.ReasonUnschedulable, "no node can run a manager: %s", scheduled.Message)
	case strings.Contains(waiting.Reason, "Image"):
		return desired.Problemf(v1beta2.ReasonImageUnavailable, "the image %s cannot be pulled: %s", m.Spec.Containers[0].Image, waiting.Message)
	case strings.HasSuffix(waiting.Reason, "Error"):
		return desired.Problemf(v1beta2.ReasonManagerFailed, "a manager cannot start: %s", waiting.Message)
	case last != nil && !m.isReady() && (m.report == nil || m.report.Managers[0].Phase == status.Starting):
		return desired.Problemf(v1beta2.ReasonManagerFailed, "a manager exited with %s: %s", cmp.Or(last.Reason, "no reason"), exitError(last.Message))
	case m.report != nil:
		return reportedProblem(m.report)
	}
	return nil
}

// exitError extracts the error with which the program exited from the end of its log.
func exitError(log string) string {
	if at := strings.LastIndex("\n"+log, "\nberth: "); at >= 0 {
		log = log[at+len("berth: "):]
	}
	return strings.TrimSpace(log)
}

// reportedProblem returns the first problem in a manager's own report, or nil.
func reportedProblem(report *status.Report) *desired.Problem {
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

// readiness is the Ready condition, and the warnings that go with it.
type readiness struct {
	*desired.Problem
	ready metav1.ConditionStatus
	// replicas are the pods that are ready. One that keeps an earlier config still takes jobs.
	replicas int32
	// warnings are problems of other managers than the one that decides the condition, as in a rollout that is stuck.
	warnings []*desired.Problem
}

// readiness derives the Ready condition from the managers. The Deployment is nil if it was not created.
func (all managerPods) readiness(deployment *appsv1.Deployment, checksum string, now time.Time) (v readiness) {
	var (
		podProblem, unreachable       *desired.Problem
		oneIsHealthy, oneMayBeHealthy bool
	)
	for _, m := range all {
		if m.DeletionTimestamp != nil {
			continue
		}
		own := m.problem()
		podProblem = cmp.Or(podProblem, own)
		if m.isUnreachable(now) {
			unreachable = cmp.Or(unreachable, m.unreachable())
		}
		if m.isReady() {
			v.replicas++
			oneIsHealthy = oneIsHealthy || own == nil && m.report != nil
			oneMayBeHealthy = oneMayBeHealthy || m.isUnreachable(now)
		}
	}
	podProblem = cmp.Or(podProblem, podRefusal(deployment))
	v.ready = metav1.ConditionFalse
	switch {
	case oneIsHealthy && all.haveOldConfig(checksum):
		v.ready = metav1.ConditionTrue
		v.Problem = desired.Problemf(v1beta2.ReasonReloading, "the managers are about to load a new config")
	case oneIsHealthy && all.arePaused():
		v.ready = metav1.ConditionTrue
		v.Problem = desired.Problemf(v1beta2.ReasonPaused, "a manager runs, and is paused")
	case oneIsHealthy:
		v.ready = metav1.ConditionTrue
		v.Problem = desired.Problemf(v1beta2.ReasonReconciled, "a manager runs, and GitLab accepts its token")
	case oneMayBeHealthy:
		v.ready = metav1.ConditionUnknown
		v.Problem = unreachable
	case podProblem != nil || unreachable != nil:
		v.Problem = cmp.Or(podProblem, unreachable)
	case deployment != nil && *deployment.Spec.Replicas == 0:
		v.Problem = desired.Problemf(v1beta2.ReasonScaledToZero, "replicas is 0")
	default:
		v.Problem = desired.Problemf(v1beta2.ReasonStarting, "waiting for a manager to be ready")
	}
	v.warnings = slices.DeleteFunc([]*desired.Problem{podProblem, unreachable}, func(problem *desired.Problem) bool { return problem == nil || problem == v.Problem })
	return v
}

// podRefusal returns why the API server rejects the managers' pods, from the Deployment's ReplicaFailure condition, or nil.
func podRefusal(deployment *appsv1.Deployment) *desired.Problem {
	for _, c := range cmp.Or(deployment, &appsv1.Deployment{}).Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return desired.Problemf(v1beta2.ReasonPodRefused, "the cluster refuses a manager's pod: %s", c.Message)
		}
	}
	return nil
}

func (all managerPods) anyUnreachable(now time.Time) bool {
	return slices.ContainsFunc(all, func(m managerPod) bool { return m.isUnreachable(now) })
}

// untilOldConfigUnused returns 0 if no manager or job uses an earlier config any more, and otherwise when to check again.
// A manager that does not answer is assumed to have jobs until drainTime after its reload.
func (all managerPods) untilOldConfigUnused(checksum string, drainTime time.Duration, now time.Time) (wait time.Duration) {
	for _, m := range all {
		if m.report == nil {
			triggered, when := m.lastReloadTrigger()
			isLost := m.DeletionTimestamp != nil && now.After(m.DeletionTimestamp.Time) // with its node
			if m.container().State.Running != nil && !isLost && (triggered != checksum || now.Sub(when) < unreachableReloadTime+drainTime) {
				return requeueUnhealthy
			}
			continue
		}
		config := m.report.Managers[0].Config
		settled := config.Read.Add(reloadTime)
		if config.Checksum != checksum || m.report.Time.Before(settled) {
			wait = requeueChanging
		}
		for _, r := range m.report.Runners {
			if config.Error != "" || r.Stale != "" || slices.ContainsFunc(r.Jobs, func(job status.Job) bool { return job.Accepted.Before(settled) }) {
				return reloadTime
			}
		}
	}
	return wait
}

func (all managerPods) haveOldConfig(checksum string) bool {
	return slices.ContainsFunc(all, func(m managerPod) bool { return m.DeletionTimestamp == nil && m.hasOldConfig(checksum) })
}
