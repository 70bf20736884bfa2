package jobs_test

import (
	"os"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/emulator"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

func TestShellWithPowerShell(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{LongPoll: 5 * time.Second})
	r.Env = []string{"PATH=" + emulator.PowerShellDir(t) + ":" + os.Getenv("PATH")}
	r.Start(jobs.PowerShellConfig())
	jobs.RunPowerShell(t, r)
}

func TestCustomWithPowerShell(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{LongPoll: 5 * time.Second})
	r.Env = []string{"PATH=" + emulator.PowerShellDir(t) + ":" + os.Getenv("PATH")}
	r.UseDriver(r.LocalDriver())
	r.Start(jobs.PowerShellConfig())
	jobs.RunPowerShell(t, r)
}
