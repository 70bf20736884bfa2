package operator

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/status"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// running is a ready manager that read that config a minute before noon.
func running(checksum string, jobs ...status.Job) managerPod {
	report := &status.Report{Time: noon, Managers: make([]status.Manager, 1), Runners: []status.Runner{{Jobs: jobs}}}
	report.Managers[0].Config.Checksum, report.Managers[0].Config.Read = checksum, noon.Add(-time.Minute)
	return managerPod{Pod: &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}, report: report}
}

// silent is a manager that has run for that long, and was told of the config "new" at its start. It does not answer.
func silent(age time.Duration, ready corev1.ConditionStatus) managerPod {
	began := noon.Add(-age)
	return managerPod{statusErr: syscall.ECONNREFUSED, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{annotationReload: "new " + began.Format(time.RFC3339)}},
		Status: corev1.PodStatus{
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "runner", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(began)}}}},
		},
	}}
}

func TestTheVerdictClaimsOnlyWhatIsKnown(t *testing.T) {
	stuck := managerPod{Pod: &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}}}
	stale, halfWell, unreachable := running("new"), running("new"), silent(time.Second, corev1.ConditionTrue)
	stale.report.Managers[0].Config.Error = "no such file"
	halfWell.report.Runners = append(halfWell.report.Runners, status.Runner{Trouble: "403 Forbidden"})
	for name, c := range map[string]struct {
		managers managerPods
		// want is the status, the reason, the replicas and the reasons of the warnings.
		want string
	}{
		"well":                           {managerPods{running("new")}, "True Reconciled 1"},
		"yet to reload":                  {managerPods{running("old")}, "True Reloading 1"},
		"stuck":                          {managerPods{stuck}, "False Unschedulable 0"},
		"a stuck rollout":                {managerPods{running("new"), stuck}, "True Reconciled 1 Unschedulable"},
		"serving on a stale config":      {managerPods{stale}, "False ConfigRenderFailed 1"},
		"serving one entry of two":       {managerPods{halfWell}, "False RunnerFailing 1"},
		"unreachable":                    {managerPods{unreachable}, "Unknown ManagerUnreachable 1"},
		"unreachable in a stuck rollout": {managerPods{unreachable, stuck}, "Unknown ManagerUnreachable 1 Unschedulable"},
		"one of two is unreachable":      {managerPods{unreachable, running("new")}, "True Reconciled 2 ManagerUnreachable"},
		"not listening yet":              {managerPods{silent(time.Second, corev1.ConditionFalse)}, "False Starting 0"},
		"unreachable and not ready":      {managerPods{silent(time.Hour, corev1.ConditionFalse)}, "False ManagerUnreachable 0"},
	} {
		v := c.managers.readiness(nil, "new", noon)
		words := []string{string(v.ready), string(v.Reason), fmt.Sprint(v.replicas)}
		for _, problem := range v.warnings {
			words = append(words, string(problem.Reason))
		}
		if got := strings.Join(words, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatAnEarlierConfigNeedsStaysWhileItIsInUse(t *testing.T) {
	lost := silent(time.Minute, corev1.ConditionFalse)
	lost.DeletionTimestamp = new(metav1.NewTime(noon.Add(-time.Second)))
	for name, c := range map[string]struct {
		manager managerPod
		waits   bool
	}{
		"not reloaded":                      {running("old"), true},
		"an older job":                      {running("new", status.Job{Accepted: noon.Add(-time.Hour)}), true},
		"a newer job":                       {running("new", status.Job{Accepted: noon}), false},
		"unreachable, and may have jobs":    {silent(30*time.Minute, corev1.ConditionTrue), true},
		"unreachable past the grace period": {silent(2*time.Hour, corev1.ConditionTrue), false},
		"lost with its node":                {lost, false},
		"not started":                       {managerPod{Pod: &corev1.Pod{}}, false},
	} {
		if wait := (managerPods{c.manager}).untilOldConfigUnused("new", time.Hour, noon); (wait > 0) != c.waits {
			t.Errorf("%s: the wait is %s", name, wait)
		}
	}
}
