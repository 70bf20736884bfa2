package simulation

import (
	"math/rand/v2"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// script is what a job does.
type script struct {
	takes    time.Duration
	exitCode int
	// fitsWarmPod is false for a job with a variable that changes its pod.
	fitsWarmPod bool
}

func randomScript(random *rand.Rand) script {
	return script{
		takes:       upTo(random, 20*time.Second),
		exitCode:    []int{0, 0, 0, 3}[random.IntN(4)],
		fitsWarmPod: random.IntN(3) > 0,
	}
}

// simulatedJob is a job in GitLab, and what has really become of it.
type simulatedJob struct {
	*gitlabsim.Job
	script script
	// The simulation's lock guards the rest.
	facts
}

// facts are what the simulation has seen of a job, which no manager can.
type facts struct {
	// starts counts how often the script has begun.
	starts      int
	hasFinished bool
	wasCanceled bool
	// sentAtCut means that its manager was cut off in the instant in which GitLab sent it, and answerBroke that it did not arrive.
	sentAtCut, answerBroke bool
	// lostPod means that a fault has deleted one of its pods.
	lostPod bool
	// wasAbandoned means that a manager has gone while it had the job, and could not say so.
	wasAbandoned bool
	// tokenKeptBy is the system id of a manager that was away when the running job's pod went.
	tokenKeptBy string
	// endedAtTroubledStop means that it ended while its manager was stopping, and writes to the cluster failed.
	endedAtTroubledStop bool
	// managerStopped means that the manager which accepted it was told to stop before the job's end.
	managerStopped bool
	// journals has each journal that was to hold its entry, and whether such a write has succeeded.
	journals map[journalKey]bool
	// unsaved is set if the job had no pod and Secret at that moment, and could not be expected in the journal.
	unsaved ending
}

func (s *simulation) enqueue(script script) {
	spec := gitlabsim.Spec{Script: []string{"work"}, Timeout: time.Hour}
	if !script.fitsWarmPod {
		spec.Variables = []gitlab.Variable{{Key: "KUBERNETES_CPU_REQUEST", Value: "2", Public: true}}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	queued := s.gitlab.Enqueue(s.runner, spec)
	s.jobs[queued.ID()] = &simulatedJob{Job: queued, script: script, facts: facts{journals: map[journalKey]bool{}}}
}

// updateJob changes a job's facts, and returns its script.
func (s *simulation) updateJob(id int64, update func(*facts)) script {
	s.mu.Lock()
	defer s.mu.Unlock()
	update(&s.jobs[id].facts)
	return s.jobs[id].script
}
