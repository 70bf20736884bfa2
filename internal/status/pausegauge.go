package status

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/pause"
)

var pausedSinceGauge = gauge("berth_paused_since_timestamp_seconds", "runner_name cell by reason",
	"When a pause began, for as long as it lasts. The cell is empty if the whole entry is paused.")

// collectPauses sends one series for each pause, however many cells it covers.
func collectPauses(report Report, metrics chan<- prometheus.Metric) {
	sent := map[pause.Target]bool{}
	for _, runner := range report.Runners {
		for _, cell := range runner.Cells {
			p := cell.Pause
			if p == nil || sent[p.Target] {
				continue
			}
			sent[p.Target] = true
			metric, err := prometheus.NewConstMetric(pausedSinceGauge, prometheus.GaugeValue, float64(p.Since.Unix()), p.Runner, p.Cell, p.By, p.Reason)
			if err == nil {
				metrics <- metric
			}
		}
	}
}
