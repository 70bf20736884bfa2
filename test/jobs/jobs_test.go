package jobs_test

import (
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestShell(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{LongPoll: 5 * time.Second})
	r.Start(jobs.Config())
	jobs.Run(t, r)
}

func TestShellWithIncrementalCaches(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{LongPoll: 5 * time.Second})
	r.Incremental = true
	r.Start(jobs.Config())
	jobs.Run(t, r)
}

func TestCustom(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{LongPoll: 5 * time.Second})
	r.Incremental = true // so that a delta is made from what another process has restored
	r.UseDriver(r.LocalDriver())
	r.Start(jobs.Config())
	jobs.Run(t, r)
}
