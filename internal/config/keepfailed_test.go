package config

import "testing"

func TestKeepFailedJobsNeedsASensibleDuration(t *testing.T) {
	const badDuration = "error 1 keep_failed_jobs.duration invalid-value"
	for value, want := range map[string]string{
		`{duration = "15m", limit = 2}`:  "",
		`{duration = 900}`:               badDuration,
		`{duration = "25h"}`:             badDuration,
		`{duration = "-1m"}`:             badDuration,
		`{duration = "15m", limit = -1}`: "error 1 keep_failed_jobs.limit invalid-value",
		`{limit = 2}`:                    "warning 1 keep_failed_jobs.limit no-effect",
	} {
		text := fiveLines + "[runners.kubernetes]\nkeep_failed_jobs = " + value
		if got := describeKubernetes(findingsOf(Parse("config.toml", []byte(text)))); got != want {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}
