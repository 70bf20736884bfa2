package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/status"
)

// The rows of "What cannot be saved" in docs/resilience.md. No job may be lost in another way.
const (
	lostInTheAnswer      ending = "lost as GitLab sent it"
	lostBeforeFirstWrite ending = "lost before the first write"
	lostWithoutJournal   ending = "lost while the journal could not be written"
	lostWithItsPod       ending = "lost with its pod, while it had no manager"
)

// firstWriteTime is when a job whose pod is slow to be created goes to the journal.
const firstWriteTime = 500 * time.Millisecond

// lossWindow returns the way in which the job may have been lost, or "".
func (f facts) lossWindow() ending {
	switch {
	case f.answerBroke:
		return lostInTheAnswer
	case f.unsaved == "" && f.wasAbandoned && f.lostPod:
		return lostWithItsPod
	}
	return f.unsaved
}

// markBrokenAnswers notes the jobs that GitLab has assigned to a manager in the instant of a cut, and which of them have not reached it.
func (s *simulation) markBrokenAnswers(m *simulatedManager, cutAt time.Time) {
	held := m.jobs()
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, j := range s.jobs {
		got := j.Snapshot()
		if got.SystemID == m.systemID && got.Accepted.Equal(cutAt) {
			_, isHeld := held[id]
			j.sentAtCut = true
			j.answerBroke = !isHeld
		}
	}
}

// abandonJobsOf notes the jobs of a manager that ends without a word to the cluster.
func (s *simulation) abandonJobsOf(m *simulatedManager, held map[int64]status.Job, lastFailedWrite time.Time) {
	s.markTerminatingPods()
	recorded := s.recordedJobs()
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, j := range s.jobs {
		got := j.Snapshot()
		hasAccepted := got.SystemID == m.systemID // a job that is starting over is in no status
		_, isHeld := held[id]
		j.wasAbandoned = j.wasAbandoned || isHeld || j.tokenKeptBy == m.systemID
		switch {
		case recorded[id]:
		case hasAccepted && time.Since(got.Accepted) <= firstWriteTime:
			j.unsaved = lostBeforeFirstWrite
		case (hasAccepted || isHeld) && !lastFailedWrite.Before(got.Accepted):
			j.unsaved = lostWithoutJournal
		}
	}
}

// markStoppedInTrouble notes the jobs that a manager has failed as it stopped, which it may if it cannot write its journal.
func (s *simulation) markStoppedInTrouble(m *simulatedManager, held map[int64]status.Job, stopped time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, j := range s.jobs {
		got := j.Snapshot()
		if _, isHeld := held[id]; (isHeld || got.SystemID == m.systemID) && !got.Finished.Before(stopped) {
			j.endedAtTroubledStop = true
		}
	}
}

// markStopping notes the jobs that a manager has accepted, and that have not ended when it is told to stop.
func (s *simulation) markStopping(m *simulatedManager) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.jobs {
		got := j.Snapshot()
		j.managerStopped = j.managerStopped || (got.SystemID == m.systemID && got.Finished.IsZero())
	}
}

// markMayStartOver notes the jobs of a manager that others may take for dead, after which it lets go of them.
// It must still report a running job whose pod has gone by now.
func (s *simulation) markMayStartOver(m *simulatedManager, away time.Duration) {
	const longestHarmless = 12 * time.Second
	s.abandonTokensOf(m)
	if away <= longestHarmless {
		return
	}
	for id, held := range m.jobs() {
		s.updateJob(id, func(f *facts) {
			if held.Running && f.lostPod {
				f.tokenKeptBy = m.systemID
			} else {
				f.wasAbandoned = true
			}
		})
	}
}

// abandonTokensOf notes the jobs whose tokens a manager has kept as it started over, and may not have in its next journal yet.
func (s *simulation) abandonTokensOf(m *simulatedManager) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.jobs {
		j.wasAbandoned = j.wasAbandoned || j.tokenKeptBy == m.systemID
	}
}

// markTerminatingPods notes the jobs that have claimed a warm pod after a fault had begun to delete it.
func (s *simulation) markTerminatingPods() {
	for _, pod := range kubefake.List[*corev1.Pod](s.cluster) {
		if _, wasEvicted := s.evictedIdle.Load(pod.Name); wasEvicted && jobOf(pod) != 0 {
			s.updateJob(jobOf(pod), func(f *facts) { f.lostPod = true })
		}
	}
}

// recordedJobs returns those that have both a pod and its Secret.
func (s *simulation) recordedJobs() map[int64]bool {
	recorded := map[int64]bool{}
	for _, pod := range kubefake.List[*corev1.Pod](s.cluster) {
		if _, found := kubefake.Get[*corev1.Secret](s.cluster, "secrets", kubetest.Namespace, pod.Name); found {
			recorded[jobOf(pod)] = true
		}
	}
	return recorded
}
