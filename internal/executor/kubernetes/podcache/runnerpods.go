package podcache

import (
	"maps"
	"slices"

	"github.com/berth-ci/berth/internal/job"
)

// runnerPods indexes one runner's pods, so that neither a new job nor the search for jobs to adopt has to look at them all.
type runnerPods struct {
	all map[Key]*Pod
	// untracked has those for which this manager is not responsible.
	untracked     map[Key]*Pod
	concurrentIDs job.ConcurrentIDSet
}

// usesConcurrentIDs reports whether the job's folder is in use. It may be on a volume that jobs share.
func (p *Pod) usesConcurrentIDs() bool { return !p.Ended() || p.AsksToBeKept() }

// indexByRunnerLocked replaces a pod's earlier state, which may be nil, in the index.
// The new ids are added before the old are removed, since they are read without the cache's lock.
func (n *Cache) indexByRunnerLocked(before, pod *Pod) {
	if !pod.Deleted {
		if n.byRunner[pod.Owner] == nil {
			n.byRunner[pod.Owner] = &runnerPods{all: map[Key]*Pod{}, untracked: map[Key]*Pod{}}
		}
		n.byRunner[pod.Owner].add(pod, n.trackers[pod.Key] != nil)
	}
	if before == nil {
		return
	}
	pods := n.byRunner[before.Owner]
	pods.remove(before)
	if len(pods.all) == 0 {
		delete(n.byRunner, before.Owner)
	}
}

func (r *runnerPods) add(pod *Pod, isTracked bool) {
	r.all[pod.Key] = pod
	r.setTracked(pod, isTracked)
	if pod.usesConcurrentIDs() {
		r.concurrentIDs.Add(pod.ConcurrentIDs)
	}
}

// remove takes one state of a pod out. A later state that has replaced it stays.
func (r *runnerPods) remove(pod *Pod) {
	if r.all[pod.Key] == pod {
		delete(r.all, pod.Key)
		delete(r.untracked, pod.Key)
	}
	if pod.usesConcurrentIDs() {
		r.concurrentIDs.Remove(pod.ConcurrentIDs)
	}
}

func (r *runnerPods) setTracked(pod *Pod, isTracked bool) {
	if isTracked {
		delete(r.untracked, pod.Key)
	} else {
		r.untracked[pod.Key] = pod
	}
}

// setTrackerLocked sets a pod's tracker, or with nil removes it.
func (n *Cache) setTrackerLocked(key Key, t *Tracker) {
	if t == nil {
		delete(n.trackers, key)
	} else {
		n.trackers[key] = t
	}
	if pod := n.pods[key]; pod != nil {
		n.byRunner[pod.Owner].setTracked(pod, t != nil)
	}
}

func (n *Cache) runnerPodsLocked(owner job.Owner) *runnerPods {
	if pods := n.byRunner[owner]; pods != nil {
		return pods
	}
	return &runnerPods{}
}

// PodsOf returns a runner's pods.
func (n *Cache) PodsOf(owner job.Owner) []*Pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.runnerPodsLocked(owner).all))
}

// UntrackedPodsOf returns the pods of a runner that this manager does not track, and how many it does.
func (n *Cache) UntrackedPodsOf(owner job.Owner) (untracked []*Pod, tracked int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	pods := n.runnerPodsLocked(owner)
	return slices.Collect(maps.Values(pods.untracked)), len(pods.all) - len(pods.untracked)
}

// ConcurrentIDsOf returns the concurrent ids that a runner's pods use. The caller only reads them, and does so at once.
func (n *Cache) ConcurrentIDsOf(owner job.Owner) *job.ConcurrentIDSet {
	n.mu.Lock()
	defer n.mu.Unlock()
	return &n.runnerPodsLocked(owner).concurrentIDs
}
