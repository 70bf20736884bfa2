package capacity

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestUsagePutsTheLimitThatBindsFirst(t *testing.T) {
	job := func(memory string) Size { return Size{Amounts: parseAmounts("pods=1,requests.memory=" + memory)} }
	quota := func(hard, used string) Quota {
		return NewQuota(&corev1.ResourceQuota{Status: corev1.ResourceQuotaStatus{Hard: parseAmounts(hard), Used: parseAmounts(used)}})
	}
	for used, want := range map[string][]string{
		"416Mi": {"requests.memory used=416Mi free=144Mi 160Mi/96Mi held=320Mi waiting=200Mi fit=0", "pods used=4 free=6 1/1 held=2 waiting=1 fit=6"},
		"600Mi": {"requests.memory used=600Mi free=0 160Mi/96Mi held=320Mi waiting=200Mi fit=0", "pods used=4 free=6 1/1 held=2 waiting=1 fit=6"},
		"96Mi":  {"requests.memory used=96Mi free=464Mi 160Mi/96Mi held=320Mi waiting=200Mi fit=4", "pods used=4 free=6 1/1 held=2 waiting=1 fit=6"},
	} {
		v := View{
			Quotas: Quotas{quota("pods=10,requests.memory=560Mi", "pods=4,requests.memory="+used)},
			Shares: Shares{}.With(ShareChanges{"a": {Held: Load{job("160Mi")}}, "b": {Held: Load{job("160Mi")}, Waiting: Load{job("200Mi")}}}),
		}
		var got []string
		for _, u := range v.Usage(job("160Mi"), job("96Mi")) {
			got = append(got, fmt.Sprintf("%s used=%s free=%s %s/%s held=%s waiting=%s fit=%d",
				u.Limit.Resource, &u.Used, &u.Free, &u.Reservation, &u.Usual, &u.Held, &u.Waiting, u.Fit))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}
