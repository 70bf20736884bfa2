package operator

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/status"
)

// longestMessage is the most bytes of a message that are kept, so that it fits an Event.
const longestMessage = 1000

// updateStatus writes the status, and records an Event for each condition that has changed.
func (r *reconciliation) updateStatus(ctx context.Context, managers managerPods) error {
	s := r.resource.status()
	generation := r.resource.object().GetGeneration()
	if r.store != nil {
		r.resource.setRunnersInStatus(&r.store.registrations)
		s.ConfigVersion = r.store.checksum()
	}
	v := managers.readiness(r.deployment, s.ConfigVersion, time.Now())
	if len(r.errs) > 0 {
		v.ready = metav1.ConditionFalse
		v.Problem = joined(r.errs)
	}
	r.warnings = slices.Concat(v.warnings, r.warnings)
	isReady := v.ready == metav1.ConditionTrue
	switch {
	case managers.haveOldConfig(s.ConfigVersion):
		r.requeueWithin(requeueChanging)
	case !isReady || len(v.warnings) > 0:
		r.requeueWithin(requeueUnhealthy)
	}

	s.Ready = isReady
	s.Replicas = v.replicas
	s.ObservedGeneration = generation
	s.Error = ""
	conditions := []metav1.Condition{condition(v1beta2.ConditionReady, v.ready, v.Problem)}
	if !isReady {
		s.Error = conditions[0].Message
	}
	if len(r.warnings) > 0 {
		conditions = append(conditions, condition(v1beta2.ConditionWarning, metav1.ConditionTrue, joined(r.warnings)))
	} else {
		meta.RemoveStatusCondition(&s.Conditions, v1beta2.ConditionWarning)
	}
	isResumed := false
	if paused := managers.pauses(); paused != nil {
		conditions = append(conditions, condition(v1beta2.ConditionPaused, metav1.ConditionTrue, paused))
	} else if managers.anyReports() { // otherwise the last that was known stays
		isResumed = meta.RemoveStatusCondition(&s.Conditions, v1beta2.ConditionPaused)
	}
	var changed []metav1.Condition
	for _, c := range conditions {
		if old := cmp.Or(meta.FindStatusCondition(s.Conditions, c.Type), &metav1.Condition{}); old.Reason != c.Reason || old.Message != c.Message {
			changed = append(changed, c)
		}
		c.ObservedGeneration = generation
		meta.SetStatusCondition(&s.Conditions, c)
	}
	if equality.Semantic.DeepEqual(r.before, r.resource.object()) {
		return nil
	}
	if err := r.Status().Update(ctx, r.resource.object()); err != nil {
		return client.IgnoreNotFound(err)
	}
	for _, c := range changed {
		r.recordEvent(ctx, v1beta2.Reason(c.Reason), c.Message)
	}
	if isResumed {
		r.recordEvent(ctx, v1beta2.ReasonResumed, "nothing is paused any more")
	}
	return nil
}

// joined merges problems into one, which has the first one's reason.
func joined(problems []*desired.Problem) *desired.Problem {
	var messages []string
	for _, problem := range problems {
		messages = append(messages, problem.Message)
	}
	return &desired.Problem{Reason: problems[0].Reason, Message: strings.Join(messages, "; ")}
}

func condition(kind string, holds metav1.ConditionStatus, cause *desired.Problem) metav1.Condition {
	return metav1.Condition{Type: kind, Status: holds, Reason: string(cause.Reason), Message: status.Shorten(cause.Message, longestMessage)}
}

func (r *reconciliation) recordEvent(ctx context.Context, reason v1beta2.Reason, message string) {
	kind := corev1.EventTypeWarning
	switch reason {
	case v1beta2.ReasonReconciled, v1beta2.ReasonReloading, v1beta2.ReasonStarting, v1beta2.ReasonScaledToZero, v1beta2.ReasonDeleting,
		v1beta2.ReasonPaused, v1beta2.ReasonPartlyPaused, v1beta2.ReasonResumed:
		kind = corev1.EventTypeNormal
	}
	log.FromContext(ctx).Info(message, "reason", reason)
	r.events.Eventf(r.resource.object(), nil, kind, string(reason), "Reconcile", "%s", status.Shorten(message, longestMessage))
}
