package kubernetes

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/job"
)

// The names and values in this file are the first release's, which every later one meets in a rollout. They must never be edited.

const firstReleaseManager = "berth-0123456789-abcdefghij"

func firstReleaseLease(name, runner, holder string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: testNamespace, Labels: map[string]string{"berth-ci.github.io/runner": runner}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: new(metav1.NowMicro())},
	}
}

func TestAJobOfTheFirstReleaseIsAdopted(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		meta := metav1.ObjectMeta{
			Name:      "berth-0123456789-7-1",
			Namespace: "ci-job-7",
			Labels: map[string]string{
				"berth-ci.github.io/runner":        "0123456789",
				"berth-ci.github.io/manager":       firstReleaseManager,
				"berth-ci.github.io/job":           "7",
				"berth-ci.github.io/own-namespace": "true",
			},
			Annotations: map[string]string{"berth-ci.github.io/seat": `{"project_id":3,"number":2,"in_project":1}`},
		}
		must(t, c.Create(firstReleaseLease(firstReleaseManager, "0123456789", "")))
		must(t, c.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ci-job-7"}}))
		must(t, c.Create(&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "build"}, {Name: "helper"}}}}))
		must(t, c.Create(&corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"record": []byte(`{"version":1,"id":7,"token":"job-token"}`)}}))

		m := c.startManager("namespace_per_job = true")
		wantEqual(t, "whether its concurrent ids are used", m.UsedConcurrentIDs().Has(job.ConcurrentIDs{ProjectID: 3, Number: 2, InProject: 1}), true)
		adopted := adoptFor(time.Second, m)
		wantJobs(t, adopted, 7)
		c.complete(adopted[0])
		wantEqual(t, "the namespaces that are left", len(kubefake.List[*corev1.Namespace](c.Server)), 0)
	})
}

func TestClaimsAreReadAndWrittenAsInTheFirstRelease(t *testing.T) {
	const theirs = `{"held":[{"terminating":true,"amounts":{"requests.cpu":"2"}}],"ofALaterRelease":true}`
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceRequestsCPU, "3")
		claims := firstReleaseLease("berth-claims", "claims", "")
		claims.Annotations = map[string]string{"berth-ci.github.io/fence": "7", "claims.berth-ci.github.io/" + firstReleaseManager: theirs}
		must(t, c.Create(claims))
		must(t, c.Create(firstReleaseLease(firstReleaseManager, "0123456789", firstReleaseManager)))

		m := c.startManager()
		m.reserve()
		m.wantNoRoom()
		wantEqual(t, "the annotations", c.leases()["berth-claims"].Annotations, map[string]string{
			"berth-ci.github.io/fence":                         "7",
			"claims.berth-ci.github.io/" + firstReleaseManager: theirs,
			"claims.berth-ci.github.io/" + m.managerName: `{"most":[{"terminating":true,"amounts":{"count/pods":"2","count/secrets":"2","pods":"2","requests.cpu":"2"}}],` +
				`"held":[{"terminating":true,"amounts":{"count/pods":"1","count/secrets":"1","pods":"1","requests.cpu":"1"}}]}`,
		})
	})
}
