package manager

import (
	"testing"
	"time"
)

// tokenGauges returns the times that one of the tokens' gauges has, by the entries' names.
func (f *fixture) tokenGauges(name string) map[string]int64 {
	f.t.Helper()
	families, err := f.metrics.Gather()
	check(f.t, err)
	times := map[string]int64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == name {
				times[series.GetLabel()[0].GetValue()] = int64(series.GetGauge().GetValue())
			}
		}
	}
	return times
}

func TestMetricsSayWhenTokensExpire(t *testing.T) {
	const expiry, obtained = "berth_runner_token_expiry_timestamp_seconds", "berth_runner_token_obtained_timestamp_seconds"
	withFixture(t, func(t *testing.T, f *fixture) {
		now := time.Now()
		after := func(span time.Duration) int64 { return now.Add(span).Unix() }
		twins := f.runnerEntry("twins", f.gitlab.AddExpiringRunner(9*time.Hour)) + f.runnerEntry("twins", f.gitlab.AddExpiringRunner(3*time.Hour))
		dated := f.runnerEntry("dated", f.gitlab.AddExpiringRunner(5*time.Hour)) + "token_obtained_at = " + now.Format(time.RFC3339) + "\n"
		replacement := f.runnerEntry("dated", f.gitlab.AddExpiringRunner(7*time.Hour))

		m := f.start(testConfig{tail: twins + dated})
		equal(t, "expiry", f.tokenGauges(expiry), map[string]int64{"twins": after(3 * time.Hour), "dated": after(5 * time.Hour)})
		equal(t, "obtained", f.tokenGauges(obtained), map[string]int64{"dated": after(0)})

		f.reload(m, testConfig{tail: replacement})
		equal(t, "expiry after a reload", f.tokenGauges(expiry), map[string]int64{"dated": after(7 * time.Hour)})
		equal(t, "obtained after a reload", f.tokenGauges(obtained), map[string]int64{})
	})
}
