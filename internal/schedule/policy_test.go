package schedule

import (
	"slices"
	"testing"
	"time"
)

var mondayNoon = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)

func mustParse(t *testing.T, list ...Policy) Policies {
	t.Helper()
	policies, err := NewPolicies(list)
	if err != nil {
		t.Fatal(err)
	}
	return policies
}

func TestAScaleFactorRoundsUpExceptForDockerMachine(t *testing.T) {
	for _, c := range []struct {
		policy     Policy
		jobs, want int
	}{
		{Policy{ScaleFactor: 0.5}, 3, 2},
		{Policy{ScaleFactor: 0.5, DockerMachine: true}, 3, 1},
		{Policy{ScaleFactor: 0.07}, 100, 7},
		{Policy{ScaleFactor: 0.29, DockerMachine: true}, 100, 29},
		{Policy{ScaleFactor: 2, ScaleFactorLimit: 5}, 10, 5},
		{Policy{ScaleFactor: 2, ScaleFactorLimit: 5, IdleCount: 6}, 10, 6},
	} {
		if got := c.policy.Wanted(c.jobs); got != c.want {
			t.Errorf("%+v with %d jobs: got %d, want %d", c.policy, c.jobs, got, c.want)
		}
	}
}

func TestDockerMachinePeriodsHaveFiveToSevenFields(t *testing.T) {
	for period, want := range map[string]bool{
		"* * 9-17 * * mon-fri *":  true,
		"30 * 9-17 * * mon-fri *": true,
		"* * 9-17 * * sat,sun *":  false,
		"* 9-17 * * mon-fri 2026": true,
		"* 9-17 * * mon-fri 2027": false,
		"* 9-17 * * mon-fri":      true,
	} {
		policies := mustParse(t, Policy{Periods: []string{period}, Timezone: "UTC", DockerMachine: true})
		if _, position := policies.At(mondayNoon); (position == 0) != want {
			t.Errorf("%q: want %t", period, want)
		}
	}
	if _, err := NewPolicies([]Policy{{Periods: []string{"* * * *"}, DockerMachine: true}}); err == nil {
		t.Error("four fields pass")
	}
}

func TestTheZoneIsThatOfTheFirstPolicyWithPeriods(t *testing.T) {
	always := Policy{Timezone: "Asia/Tokyo"}
	daytime := Policy{Timezone: "Europe/Berlin", Periods: []string{"* 8-18 * * *"}}
	if got := mustParse(t, always, daytime).Zone().String(); got != "Europe/Berlin" {
		t.Errorf("got %s", got)
	}
	if got := mustParse(t, always).Zone(); got != time.Local {
		t.Errorf("with no periods: got %s", got)
	}
}

func TestPoliciesThatNeverApplyAreFound(t *testing.T) {
	during := func(period string) Policy { return Policy{Periods: []string{period}, Timezone: "UTC", IdleCount: 1} }
	policies := mustParse(t, during("* 9 * * mon"), during("* 8-18 * * mon-fri"), during("* 3 24 dec *"))
	applies, empties := policies.Reach(mondayNoon)
	if !slices.Equal(applies, []bool{false, true, true}) || !empties {
		t.Errorf("got %v, %t", applies, empties)
	}
	if _, empties := mustParse(t, Policy{IdleCount: 1}).Reach(mondayNoon); empties {
		t.Error("a policy that always keeps one is said to keep none at some time")
	}
}
