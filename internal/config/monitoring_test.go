package config

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

const monitoredEntry = "[[runners]]\nurl = 'https://gitlab.test'\ntoken = 'glrt-token'\nexecutor = 'shell'\n"

func TestWhichJobsHaveQueuedTooLong(t *testing.T) {
	cfg, findings, err := Parse("config.toml", []byte(monitoredEntry+`
		[[runners.monitoring.job_queuing_durations]]
		periods = ["* * * * * * *"]
		threshold = "5m"
		[[runners.monitoring.job_queuing_durations]]
		periods = ["* * 9-17 * * mon-fri *"]
		timezone = "Asia/Tokyo"
		threshold = "1m"
		jobs_running_for_project = "^[0-4]$"
		[[runners.monitoring.job_queuing_durations]]
		periods = ["* * * * sun"]
		timezone = "UTC"`))
	if err != nil || len(findings) > 0 {
		t.Fatal(err, findings)
	}
	workday := time.Date(2030, 1, 1, 1, 0, 0, 0, time.UTC) // a Tuesday, at 10:00 in Tokyo
	night, sunday := workday.Add(12*time.Hour), workday.AddDate(0, 0, 5)
	for name, c := range map[string]struct {
		now     time.Time
		seconds float64
		running string
		want    bool
	}{
		"the last that applies counts":       {workday, 60.5, "0", true},
		"the threshold itself is acceptable": {workday, 60, "0", false},
		"a busy project may wait":            {workday, 900, "5+", false},
		"at night, the wait may be longer":   {night, 61, "0", false},
		"but not without end":                {night, 301, "", true},
		"no threshold accepts any wait":      {sunday, 900, "0", false},
	} {
		job := gitlab.JobInfo{TimeInQueueSeconds: c.seconds, ProjectJobsRunning: c.running}
		if got := cfg.Runners[0].Monitoring.QueuedTooLong(job, c.now); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAWrongQueueThresholdIsAWarningAndCountsNothing(t *testing.T) {
	const always = "periods = ['* * * * * * *']\n"
	for setting, key := range map[string]string{
		"":                            "periods",
		"periods = ['weekdays']":      "periods",
		always + "timezone = 'Tokyo'": "timezone",
		always + "jobs_running_for_project = '[0'": "jobs_running_for_project",
	} {
		cfg, findings, err := Parse("config.toml", fmt.Appendf(nil, "%s[[runners.monitoring.job_queuing_durations]]\nthreshold = '1s'\n%s", monitoredEntry, setting))
		if err != nil || len(findings) != 1 || findings[0].Key != "runners.monitoring.job_queuing_durations."+key {
			t.Fatalf("%q: %v, %v", setting, err, findings)
		}
		if cfg.Runners[0].Monitoring.QueuedTooLong(gitlab.JobInfo{TimeInQueueSeconds: 60}, time.Now()) {
			t.Errorf("%q counts a job", setting)
		}
	}
}

func TestProjectMetricsStayWithinTheirBound(t *testing.T) {
	for setting, want := range map[int]int{-1: 0, 0: 0, 1000: 1000, 1001: 1000} {
		cfg, findings, err := Parse("config.toml", fmt.Appendf(nil, "%s[runners.monitoring]\nproject_metrics = %d", monitoredEntry, setting))
		if err != nil || (len(findings) > 0) != (setting != want) {
			t.Fatalf("%d: %v, %v", setting, err, findings)
		}
		if got := cfg.Runners[0].ResolvedCells()[0].Monitoring.ProjectMetrics; got != want {
			t.Errorf("%d gives %d, want %d", setting, got, want)
		}
	}
}
