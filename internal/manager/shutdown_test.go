package manager

import (
	"context"
	"testing"
	"testing/synctest"
)

func expectPhase(t *testing.T, s *shutdown, want shutdownPhase) {
	t.Helper()
	for phase := range phaseClosed + 1 {
		if s.reached(phase) != (phase <= want) {
			t.Errorf("in phase %d, reached(%d) is %t", want, phase, s.reached(phase))
		}
	}
}

func TestAShutdownPhaseIncludesTheEarlierOnesAndNeverGoesBack(t *testing.T) {
	s := newShutdown()
	expectPhase(t, s, phaseRunning)
	s.advance(phaseHandingOver)
	expectPhase(t, s, phaseHandingOver)
	s.advance(phaseDraining)
	expectPhase(t, s, phaseHandingOver)
}

func TestAShutdownAdvancesWhenItsTriggerEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShutdown()
		trigger, cancel := context.WithCancel(t.Context())
		s.advanceWhen(trigger, phaseStopping)
		synctest.Wait()
		expectPhase(t, s, phaseRunning)
		cancel()
		synctest.Wait()
		expectPhase(t, s, phaseStopping)
	})
}
