package operator

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/status"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// running is a ready manager that read that config a minute before noon.
func running(checksum string, jobs ...status.Job) managerPod {
	report := &status.Report{Time: noon, Managers: make([]status.Manager, 1), Runners: []status.Runner{{Jobs: jobs}}}
	report.Managers[0].Config.Checksum, report.Managers[0].Config.Read = checksum, noon.Add(-time.Minute)
	return managerPod{&corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}, report}
}

func TestAStuckRolloutIsOnlyAWarning(t *testing.T) {
	stuck := managerPod{Pod: &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}}}
	if v := (managers{running("new"), stuck}).judge(nil, "new"); !v.ready || v.replicas != 1 || v.aside.Reason != v1beta2.ReasonUnschedulable {
		t.Errorf("beside a ready manager: %+v", v)
	}
	if v := (managers{stuck}).judge(nil, "new"); v.ready || v.Reason != v1beta2.ReasonUnschedulable {
		t.Errorf("alone: %+v", v)
	}
	if v := (managers{running("old")}).judge(nil, "new"); !v.ready || v.Reason != v1beta2.ReasonReloading {
		t.Errorf("with an earlier config: %+v", v)
	}
}

func TestWhatAnEarlierConfigNeedsStaysWhileItIsInUse(t *testing.T) {
	for name, c := range map[string]struct {
		manager managerPod
		waits   bool
	}{
		"not reloaded": {running("old"), true},
		"an older job": {running("new", status.Job{Accepted: noon.Add(-time.Hour)}), true},
		"a newer job":  {running("new", status.Job{Accepted: noon}), false},
		"not started":  {managerPod{Pod: &corev1.Pod{}}, false},
	} {
		if wait := (managers{c.manager}).untilMovedOn("new", noon); (wait > 0) != c.waits {
			t.Errorf("%s: the wait is %s", name, wait)
		}
	}
}
