package manager

import (
	"regexp"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestJobsThatQueuedTooLongAreCounted(t *testing.T) {
	const threshold = "[[runners.monitoring.job_queuing_durations]]\nperiods = ['* * * * * * *']\nthreshold = '10m'\n"
	counter := regexp.MustCompile(`gitlab_runner_acceptable_job_queuing_duration_exceeded_total\{runner="\w+",runner_name="rig",system_id="\w+"\} (\d+)`)
	b := newBench(t)
	m := b.Start(rig.Config{Tail: threshold + "[[runners.cells]]\nname = 'only'"}, "--listen-address", "127.0.0.1:0")
	expectCount := func(want string) {
		t.Helper()
		if got := counter.FindStringSubmatch(m.Metrics()); got == nil || got[1] != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
	expectCount("0")
	for _, seconds := range []float64{601, 599} {
		b.Enqueue(gitlabsim.Spec{Script: []string{"true"}, Edit: func(payload *gitlab.Payload) { payload.JobInfo.TimeInQueueSeconds = seconds }}).Expect(rig.Want{})
		expectCount("1")
	}
}
