package schedule

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestPeriodsAreSpansOnTheWallClock(t *testing.T) {
	for _, c := range []struct {
		period, moment string
		want           bool
	}{
		{"* 8-18 * * mon-fri", "2026-01-05T07:00:00Z", true},
		{"* 8-18 * * mon-fri", "2026-01-05T06:59:59Z", false},
		{"* 8-18 * * mon-fri", "2026-01-05T17:59:59Z", true},
		{"* 8-18 * * mon-fri", "2026-07-06T17:00:00Z", false},
		{"* 8-18 * * mon-fri", "2026-01-04T12:00:00Z", false},
		{"* * * * 6-7", "2026-01-04T12:00:00Z", true},
		{"* 2 * * *", "2026-10-25T00:30:00Z", true},
		{"* 2 * * *", "2026-10-25T01:30:00Z", true},
		{"* 2 * * *", "2026-03-29T01:00:00Z", false},
	} {
		periods, err := Parse([]string{c.period}, "Europe/Berlin")
		moment, _ := time.Parse(time.RFC3339, c.moment)
		if err != nil || periods.Contain(moment) != c.want {
			t.Errorf("%q at %s: want %t (%v)", c.period, c.moment, c.want, err)
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	for _, period := range []string{"", "* * * *", "* * 9-17 * * mon-fri *", "* 25 * * *", "@daily"} {
		if _, err := Parse([]string{period}, ""); err == nil {
			t.Errorf("%q passes", period)
		}
	}
	if _, err := Parse(nil, "Berlin"); err == nil {
		t.Error("a city passes for a zone")
	}
}

func TestATargetGrowsAtOnceAndShrinksAfterItsIdleTime(t *testing.T) {
	target, err := NewTarget([]Policy{
		{Periods: []string{"* 6-20 * * *"}, Timezone: "UTC", IdleCount: 1, IdleTime: 10 * time.Minute},
		{Periods: []string{"* 8-18 * * *"}, Timezone: "UTC", IdleCount: 2, ScaleFactor: 0.5, ScaleFactorLimit: 9, IdleTime: 5 * time.Minute},
	}, 7)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		clock      string
		jobs, want int
	}{
		{"05:59", 9, 0}, {"06:00", 9, 1}, {"08:00", 0, 2}, {"09:00", 7, 4}, {"09:01", 99, 7}, {"09:05", 0, 7}, {"09:06", 0, 2},
		{"18:59", 0, 2}, {"19:08", 0, 2}, {"19:09", 0, 1}, {"20:59", 0, 1}, {"21:08", 0, 1}, {"21:09", 0, 0},
	} {
		now, _ := time.Parse("2006 15:04", "2026 "+step.clock)
		if got := target.At(now, step.jobs); got != step.want {
			t.Errorf("at %s with %d jobs: got %d, want %d", step.clock, step.jobs, got, step.want)
		}
	}
}
