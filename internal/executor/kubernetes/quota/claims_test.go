package quota

import (
	"encoding/json"
	"maps"
	"os"
	"testing"
	"testing/synctest"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
)

// firstReleaseClaims returns the claims Lease as commit fa41cd7 wrote it. The file must never be edited.
func firstReleaseClaims(t *testing.T) *coordinationv1.Lease {
	t.Helper()
	data, err := os.ReadFile("testdata/claims-lease.json")
	kubetest.Must(t, err)
	var lease coordinationv1.Lease
	kubetest.Must(t, json.Unmarshal(data, &lease))
	lease.Namespace = kubetest.Namespace
	return &lease
}

// firstReleaseShare returns the share that is in that Lease.
func firstReleaseShare() capacity.Share {
	jobs := func(count, cpu, memory string) capacity.Load {
		return capacity.Load{{
			ScopeTraits: capacity.ScopeTraits{PriorityClass: "ci", Terminating: true},
			Amounts: corev1.ResourceList{
				"count/pods":      resource.MustParse(count),
				"count/secrets":   resource.MustParse(count),
				"pods":            resource.MustParse(count),
				"requests.cpu":    resource.MustParse(cpu),
				"requests.memory": resource.MustParse(memory),
			},
		}}
	}
	return capacity.Share{
		Max:  jobs("4", "2", "4Gi"),
		Held: jobs("1", "500m", "1Gi"),
		Waiting: capacity.Load{{
			ScopeTraits: capacity.ScopeTraits{BestEffort: true, CrossNamespaceAffinity: true},
			Amounts:     corev1.ResourceList{"count/pods": resource.MustParse("1"), "pods": resource.MustParse("1")},
		}},
		EmptyPolls: 9,
	}
}

func TestTheFirstReleasesClaimsAreReadWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.Lease("berth-first"), firstReleaseClaims(t))
		s := startCache(t, server.Connect()).Snapshot()
		kubetest.WantEqual(t, "the shares", maps.Collect(s.Shares.All()), map[string]capacity.Share{"berth-first": firstReleaseShare()})
		kubetest.WantEqual(t, "the fence", s.Fence, 1234)
	})
}

func TestClaimsAreWrittenUnderTheFirstReleasesNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		cache := startCache(t, server.Connect())
		kubetest.Must(t, cache.publishShare(t.Context(), cache.Snapshot(), "berth-first", new(firstReleaseShare()), 1234))

		written := kubefake.List[*coordinationv1.Lease](server)[0]
		want := firstReleaseClaims(t)
		kubetest.WantEqual(t, "the name", written.Name, want.Name)
		kubetest.WantEqual(t, "the labels", written.Labels, want.Labels)
		kubetest.WantEqual(t, "the annotations", written.Annotations, want.Annotations)
	})
}

func TestAClaimFromAnOldSnapshotIsAConflict(t *testing.T) {
	for _, denied := range []string{"", "leases"} {
		synctest.Test(t, func(t *testing.T) {
			api := kubefake.NewServer().Connect()
			kubetest.Deny(api, denied)
			cache := startCache(t, api)
			s := cache.Snapshot()
			kubetest.Must(t, cache.publishShare(t.Context(), s, "berth-first", &capacity.Share{}, 0))
			kubetest.WantError(t, cache.publishShare(t.Context(), s, "berth-second", &capacity.Share{}, 0), errClaimsConflict.Error())
		})
	}
}

func TestOnlyTheSharesThatDifferAreDecoded(t *testing.T) {
	const a = shareAnnotation
	before := map[string]string{a + "same": `{"idle":1}`, a + "changed": `{"idle":1}`, a + "removed": `{}`, a + "damaged": `{}`, fenceAnnotation: "1"}
	after := map[string]string{a + "same": `{"idle":1}`, a + "changed": `{"idle":2}`, a + "new": `{}`, a + "damaged": `{`, fenceAnnotation: "2"}
	kubetest.WantEqual(t, "the changes", decodeChanges(before, after),
		capacity.ShareChanges{"changed": {EmptyPolls: 2}, "new": {}, "removed": nil, "damaged": nil})
}
