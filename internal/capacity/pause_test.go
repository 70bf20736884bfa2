package capacity

import (
	"math"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestPausePodsLeaveRoomForTheJobsThatReplaceThem(t *testing.T) {
	pods := func(count string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourcePods: resource.MustParse(count)}
	}
	pause := SizeOf(&corev1.Pod{})
	job := SizeOf(&corev1.Pod{Spec: corev1.PodSpec{ActiveDeadlineSeconds: new(int64(60))}})
	for name, c := range map[string]struct {
		hard, used string
		scopes     []corev1.ResourceQuotaScope
		kept, want int
	}{
		"GKE's own quota":             {"1500", "20", nil, 0, 740},
		"their own use is not others": {"10", "5", nil, 5, 5},
		"jobs have come":              {"10", "9", nil, 5, 3},
		"jobs have filled it":         {"10", "10", nil, 1, 0},
		"it was lowered":              {"10", "14", nil, 2, 0},
		"it is only for jobs":         {"10", "10", []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}, 0, math.MaxInt},
	} {
		quotas := Quotas{NewQuota(&corev1.ResourceQuota{
			Spec: corev1.ResourceQuotaSpec{Scopes: c.scopes}, Status: corev1.ResourceQuotaStatus{Hard: pods(c.hard), Used: pods(c.used)},
		})}
		if got := quotas.RoomForPausePods(pause, job, c.kept); got != c.want {
			t.Errorf("%s: room for %d, want %d", name, got, c.want)
		}
	}
}
