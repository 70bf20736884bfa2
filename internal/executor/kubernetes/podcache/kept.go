package podcache

import (
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
)

// IsKept reports whether a manager has finished with the pod's job, and has left the pod for debugging.
func (p *Pod) IsKept() bool { return !p.KeptUntil.IsZero() && p.agentKeptBuild() }

// AsksToBeKept reports whether the agent has reported a failure, and left a build container that still runs.
func (p *Pod) AsksToBeKept() bool {
	return p.agentKeptBuild() && p.Container(jobpod.BuildName).Running && !p.Terminating()
}

func (p *Pod) agentKeptBuild() bool {
	outcome, _ := p.AgentOutcome()
	return outcome.Reported && outcome.Kept
}

// DeadlineSecondsAt returns the activeDeadlineSeconds with which the pod ends no sooner than that time.
// It is 0 if that is not lower than the pod's own, since a deadline can only be lowered.
func (p *Pod) DeadlineSecondsAt(end time.Time) int64 {
	seconds := int64(end.Sub(p.startTime)/time.Second) + 1
	if p.startTime.IsZero() || seconds < 1 || seconds >= p.deadlineSeconds {
		return 0
	}
	return seconds
}

// UntrackKept undoes Track for a pod that has just been marked as kept.
// It stays tracked until the watch shows the mark, or Adopt would take it for a job that has lost its manager.
func (n *Cache) UntrackKept(key Key) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if t, pod := n.trackers[key], n.pods[key]; t != nil && pod != nil && pod.awaitsKeptLabel() {
		t.kept = true
	} else {
		n.setTrackerLocked(key, nil)
	}
}

func (p *Pod) awaitsKeptLabel() bool { return p.AsksToBeKept() && !p.IsKept() && !p.Deleted }
