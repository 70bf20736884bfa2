package podcache

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/job"
)

func TestTheIndexByRunnerAgreesWithAScanOfAllPods(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	cache := New(&kubeapi.Client{Namespace: "elsewhere"}, slog.New(slog.DiscardHandler))
	owners := []job.Owner{"a", "b"}
	for range 3000 {
		key := Key{kubetest.Namespace, fmt.Sprint(random.IntN(6))}
		switch random.IntN(4) {
		case 0:
			cache.Track(key)
		case 1:
			cache.Untrack(key, random.IntN(2) == 0)
		default:
			cache.setPodLocked(&Pod{
				Key:           key,
				Owner:         owners[random.IntN(2)],
				ConcurrentIDs: job.ConcurrentIDs{Number: random.IntN(3), InProject: random.IntN(3)},
				Phase:         []corev1.PodPhase{corev1.PodRunning, corev1.PodFailed}[random.IntN(2)],
				Deleted:       random.IntN(3) == 0,
			})
		}
		for _, owner := range owners {
			expectIndexAgrees(t, cache, owner)
		}
	}
}

func expectIndexAgrees(t *testing.T, cache *Cache, owner job.Owner) {
	t.Helper()
	var wantUntracked, wantTracked int
	wantIDs := job.NewConcurrentIDSet()
	for key, pod := range cache.pods {
		if pod.Owner != owner {
			continue
		}
		if cache.trackers[key] == nil {
			wantUntracked++
		} else {
			wantTracked++
		}
		if !pod.Ended() {
			wantIDs.Add(pod.ConcurrentIDs)
		}
	}
	untracked, tracked := cache.UntrackedPodsOf(owner)
	kubetest.WantEqual(t, "the untracked pods", len(untracked), wantUntracked)
	kubetest.WantEqual(t, "the tracked pods", tracked, wantTracked)
	for _, pod := range append(untracked, cache.PodsOf(owner)...) {
		kubetest.WantEqual(t, "whether a pod's state is its latest", pod == cache.pods[pod.Key], true)
	}
	none, ids := job.NewConcurrentIDSet(), cache.ConcurrentIDsOf(owner)
	kubetest.WantEqual(t, "the jobs with concurrent ids", ids.Len(), wantIDs.Len())
	kubetest.WantEqual(t, "the lowest free ids", none.LowestFree(0, ids), none.LowestFree(0, wantIDs))
}
