package manager

import "context"

// shutdownPhase is how far a manager or a runner has shut down. It only moves forward, and each phase includes those before it.
type shutdownPhase int

const (
	// phaseRunning requests jobs.
	phaseRunning shutdownPhase = iota
	// phaseDraining sends no more job requests, and waits for the jobs to end.
	phaseDraining
	// phaseStopping waits only for the open job requests.
	phaseStopping
	// phaseHandingOver leaves the placed jobs to the next manager, and has handoverTimeout to place or fail the others.
	phaseHandingOver
	// phaseQuitting does not wait for the open job requests, and has only quitTimeout for the jobs that are not placed.
	phaseQuitting
	// phaseClosed cancels all work.
	phaseClosed
)

// shutdown holds a shutdownPhase, and cancels the work that each phase ends. It is safe for concurrent use.
//
// A manager has one, which Drain, Stop and Quit advance. Each runner has one that follows the manager's and can get ahead of it:
// a reload drains a single runner, and each runner hands over as soon as its own requests have ended.
type shutdown struct {
	// Each context ends when its phase is reached. It is a child of the next phase's, so a later phase ends it too.
	contexts [phaseClosed + 1]context.Context
	cancels  [phaseClosed + 1]context.CancelFunc
}

func newShutdown() *shutdown {
	s := &shutdown{}
	parent := context.Background()
	for phase := phaseClosed; phase >= phaseRunning; phase-- {
		s.contexts[phase], s.cancels[phase] = context.WithCancel(parent)
		parent = s.contexts[phase]
	}
	s.advance(phaseRunning)
	return s
}

// advance moves to the phase, unless that has been reached already.
func (s *shutdown) advance(to shutdownPhase) { s.cancels[to]() }

// advanceWhen moves to the phase once trigger ends.
func (s *shutdown) advanceWhen(trigger context.Context, to shutdownPhase) {
	unregister := context.AfterFunc(trigger, func() { s.advance(to) })
	context.AfterFunc(s.until(to), func() { unregister() }) // or the trigger would keep s in memory
}

// reached reports whether the shutdown is in that phase or a later one.
func (s *shutdown) reached(phase shutdownPhase) bool { return s.until(phase).Err() != nil }

// until returns a context that ends when the phase is reached.
func (s *shutdown) until(phase shutdownPhase) context.Context { return s.contexts[phase] }
