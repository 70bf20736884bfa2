package manager

import (
	"log/slog"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestConflictsWithNoJobBetweenThemPauseSessions(t *testing.T) {
	var refusals sessionRefusals
	now := time.Now()
	log := slog.New(slog.DiscardHandler)
	pausesAfter := func(count int, answer gitlab.Answer) bool {
		for range count {
			refusals.record(answer, now, log)
		}
		return refusals.isPaused(now)
	}
	conflict := gitlab.Answer{Contended: true}

	if pausesAfter(100, gitlab.Answer{}) || pausesAfter(maxSessionRefusals-1, conflict) {
		t.Error("sessions are paused too soon")
	}
	if !pausesAfter(1, conflict) {
		t.Error("sessions are not paused")
	}
	now = now.Add(sessionRefusalPause)
	for range 2 {
		if pausesAfter(1, gitlab.Answer{Job: &gitlab.Payload{}}) || pausesAfter(maxSessionRefusalsOnceAccepted-1, conflict) {
			t.Error("sessions are paused although GitLab accepts them")
		}
	}
	if !pausesAfter(1, conflict) {
		t.Error("sessions are not paused when GitLab stops accepting them")
	}
}
