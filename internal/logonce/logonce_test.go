package logonce

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAProblemIsLoggedWhenItBeginsChangesAndEnds(t *testing.T) {
	var p Problem
	got := []bool{p.Ended(), p.Occurred("a"), p.Occurred("a"), p.Occurred("b"), p.Ended(), p.Ended(), p.Occurred("b")}
	if want := []bool{false, true, false, true, true, false, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALastingProblemIsLoggedAgainOnlyWithAReminder(t *testing.T) {
	for reminder, want := range map[time.Duration]int{0: 1, 90 * time.Second: 5} {
		synctest.Test(t, func(t *testing.T) {
			p := Problem{Reminder: reminder}
			lines := 0
			for range 10 {
				if p.Occurred("") {
					lines++
				}
				time.Sleep(time.Minute)
			}
			if lines != want {
				t.Errorf("with a reminder of %s there were %d lines, want %d", reminder, lines, want)
			}
		})
	}
}
