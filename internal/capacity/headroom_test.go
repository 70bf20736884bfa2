package capacity

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func replica(deployment, revision string, size int) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: revision},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: deployment + "-" + revision, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: units(size).Amounts[corev1.ResourceRequestsCPU]},
		}}}},
	}
}

func TestHeadroomIsWhatARolloutHasYetToAdd(t *testing.T) {
	old := replica("ci", "old", 1)
	next := replica("ci", "new", 1)
	leaving := old.DeepCopy()
	evicted := old.DeepCopy()
	bare := old.DeepCopy()
	leaving.DeletionTimestamp = &metav1.Time{}
	evicted.Status.Phase = corev1.PodFailed
	bare.OwnerReferences = nil
	for name, c := range map[string]struct {
		pods []*corev1.Pod
		want int64
	}{
		"at rest":                  {[]*corev1.Pod{old, old, old}, 3},
		"one new pod":              {[]*corev1.Pod{old, old, old, next}, 2},
		"all new pods":             {[]*corev1.Pod{old, old, next, next}, 0},
		"the old pods are leaving": {[]*corev1.Pod{leaving, leaving, next, next}, 2},
		"three revisions":          {[]*corev1.Pod{old, next, replica("ci", "newer", 1)}, 0},
		"two Deployments":          {[]*corev1.Pod{old, replica("ci-arm", "other", 5)}, 6},
		"a larger new pod":         {[]*corev1.Pod{old, old, replica("ci", "new", 4)}, 4},
		"nothing to replace":       {[]*corev1.Pod{evicted, bare}, 0},
	} {
		managers := ManagerPods{}
		for i, pod := range c.pods {
			if manager, ok := NewManagerPod(pod); ok {
				managers[fmt.Sprint(i)] = manager
			}
		}
		if got := (Limit{Resource: corev1.ResourceRequestsCPU}).Of(managers.Headroom()...); got.Value() != c.want {
			t.Errorf("%s: the headroom is %s, want %d", name, &got, c.want)
		}
	}
}

func TestABacklogLeavesTheHeadroomFree(t *testing.T) {
	for name, c := range map[string]struct{ hard, others, headroom, job, wantJobs int }{
		"a large quota":             {hard: 100, others: 4, headroom: 4, job: 1, wantJobs: 92},
		"a small one":               {hard: 10, others: 2, headroom: 2, job: 2, wantJobs: 3},
		"no room for both":          {hard: 5, others: 2, headroom: 2, job: 2, wantJobs: 1},
		"another workload has most": {hard: 100, others: 97, headroom: 2, job: 3, wantJobs: 1},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNamespace(t, c.hard, c.others)
			a := NewAllocator("a", 1)
			n.OtherPods = Load{units(c.others)}
			n.Headroom = Load{units(c.headroom)}
			if fit, _ := n.Fit(units(c.job), units(c.job)); fit != c.wantJobs {
				t.Errorf("%d jobs are said to fit", fit)
			}
			for range c.wantJobs {
				allocation := n.reserve(a, c.job, "")
				n.setUsed(n.used + c.job)
				a.MarkCreated(allocation, n.Version)
			}
			n.reserve(a, c.job, Full)
		})
	}
}

func TestAJobThatIsLargerThanItsReservationLeavesTheHeadroomFree(t *testing.T) {
	n := newNamespace(t, 10, 6)
	a := NewAllocator("a", 1)
	n.OtherPods = Load{units(2)}
	n.Headroom = Load{units(2)}
	allocation := n.reserve(a, 1, "")
	a.Resize(n.View, allocation, units(3))
	if _, short := a.Admit(n.View, allocation); short == nil || !strings.HasSuffix(short.Error(), "is short by 1, with 2 kept free for a rollout of the managers") {
		t.Errorf("got %v", short)
	}
}

func TestAQuotaForJobsAloneHasNoHeadroom(t *testing.T) {
	job := units(1)
	job.Terminating = true
	v := View{Quotas: quotaOf(3, 0), OtherPods: Load{units(1)}, Headroom: Load{units(1)}}
	v.Quotas[0].scopes = []corev1.ScopedResourceSelectorRequirement{{ScopeName: corev1.ResourceQuotaScopeTerminating}}
	if fit, _ := v.Fit(job, job); fit != 3 {
		t.Errorf("%d jobs fit", fit)
	}
}
