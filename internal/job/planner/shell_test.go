package planner

import (
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

func TestPowerShellIsTheShellOnAHostAndInAnImage(t *testing.T) {
	for _, in := range []Input{ordinaryInput(), ordinaryInput(inAlpine)} {
		in.Runner.Shell = "pwsh"
		plan, err := Build(in)
		if err != nil {
			t.Fatal(err)
		}
		if want := (job.Shell{Name: job.PowerShell}); plan.Shell != want {
			t.Errorf("got %+v, want %+v", plan.Shell, want)
		}
	}
}
