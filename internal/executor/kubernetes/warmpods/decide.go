package warmpods

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// lifetime is the age at which an idle pod is replaced, so that it follows its images' tags and its node can be removed.
	lifetime = 5 * time.Minute
	// replacementTimeout is how much longer it stays while its replacement is not ready. That ends well before job.MaxWarmIdle.
	replacementTimeout = 30 * time.Second
)

// shareOf returns how many of the wanted pods one of those managers keeps. The shares add up to the whole.
func shareOf(wanted int, manager string, managers []string) int {
	rank := slices.Index(slices.Sorted(slices.Values(managers)), manager)
	if rank < 0 {
		return 0
	}
	share := wanted / len(managers)
	if rank < wanted%len(managers) {
		share++
	}
	return share
}

// kubeletRelistTime is how long after it has synced a pod a kubelet may put off the next sync: until it has listed its containers again.
const kubeletRelistTime = 2 * time.Second

// sortForClaim puts the pods that have only just changed last, since their jobs would start later.
// The others' order is random, so that two managers seldom try the same.
func sortForClaim(pods []*podcache.Pod, now time.Time) {
	rand.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	quietFor := func(pod *podcache.Pod) time.Duration { return min(now.Sub(pod.Warm.ChangedAt), kubeletRelistTime) }
	slices.SortStableFunc(pods, func(a, b *podcache.Pod) int { return cmp.Compare(quietFor(b), quietFor(a)) })
}

// changes are what brings a manager's idle pods to its share.
type changes struct {
	remove []*podcache.Pod
	// missing is how many to create.
	missing int
	// failure is why one of the pods to remove could never have run a job, or nil.
	failure *job.Failure
}

// decide returns the changes for a manager's idle pods, which are given newest first.
func decide(own []*podcache.Pod, share int, now time.Time) (c changes) {
	var ready, starting, old []*podcache.Pod
	for _, pod := range own {
		age := now.Sub(pod.Warm.SeenAt)
		failure := failureOf(pod, now)
		switch {
		case failure != nil:
			c.failure = failure
			c.remove = append(c.remove, pod)
		case pod.Ended(), age > lifetime+replacementTimeout, age > lifetime && !pod.IsClaimable():
			c.remove = append(c.remove, pod)
		case age > lifetime:
			old = append(old, pod)
		case pod.IsClaimable():
			ready = append(ready, pod)
		default:
			starting = append(starting, pod)
		}
	}
	beyond := func(pods []*podcache.Pod, count int) []*podcache.Pod { return pods[min(max(count, 0), len(pods)):] }
	c.remove = slices.Concat(c.remove, beyond(ready, share), beyond(starting, share-len(ready)), beyond(old, share-len(ready)))
	c.missing = max(share-len(ready)-len(starting), 0)
	return c
}

// failureOf returns why an idle pod has broken, or nil. That its helper has got no Plan says nothing about the next pod.
func failureOf(pod *podcache.Pod, now time.Time) *job.Failure {
	if pod.GaveUpWhileWarm() {
		return nil
	}
	if pod.Ended() {
		failure, _ := pod.EndFailure()
		return failure
	}
	if failure := pod.FatalFailure(now); failure != nil {
		return failure
	}
	if pod.Container(jobpod.BuildName).Terminated {
		return job.Failf(gitlab.SystemFailure, "its build container has ended")
	}
	return nil
}
