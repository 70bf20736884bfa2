package status

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

func gauge(name, labels, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, strings.Fields(labels), nil)
}

// The gauges. Those that begin with gitlab_runner_ have gitlab-runner's names and labels.
var (
	concurrentGauge = gauge("gitlab_runner_concurrent", "", "The config's concurrent.")
	staleGauge      = gauge("berth_config_stale", "", "1 while the manager, or one of its entries or cells, keeps earlier settings because a reload failed.")
	limitGauge      = gauge("gitlab_runner_limit", "runner runner_name system_id", "The entry's limit, or 0.")
	jobsGauge       = gauge("gitlab_runner_jobs", "runner runner_name system_id state stage executor_stage",
		"Jobs that this manager looks after. Pending ones wait for their pod or machine.")
	upGauge       = gauge("berth_runner_up", "runner_name", "1 if the entry has started and GitLab answers its job requests.")
	cellJobsGauge = gauge("berth_cell_jobs", "runner_name cell", "This manager's jobs in the cell.")
	cellFreeGauge = gauge("berth_cell_free_jobs", "runner_name cell", "How many more it would take there now.")
	stateGauge    = gauge("berth_cell_state", "runner_name cell state", "1 for the state that the cell is in.")
)

// reportCollector is a Prometheus collector that derives the gauges from a manager's report at each scrape.
type reportCollector func() Report

func (reportCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{concurrentGauge, staleGauge, limitGauge, jobsGauge, upGauge, cellJobsGauge, cellFreeGauge, stateGauge, pausedSinceGauge} {
		descriptions <- description
	}
}

func (g reportCollector) Collect(metrics chan<- prometheus.Metric) {
	type series struct {
		gauge  *prometheus.Desc
		labels string
	}
	// Values are summed by series, since two entries may have one name, and a series must not be sent twice.
	values := map[series]int{}
	add := func(gauge *prometheus.Desc, value int, labels ...string) {
		values[series{gauge, strings.Join(append(labels, ""), "\x00")}] += value
	}
	report := g()
	collectPauses(report, metrics)
	add(concurrentGauge, report.Concurrent)
	add(staleGauge, boolToInt(hasStaleConfig(report)))
	for _, r := range report.Runners {
		id, running := report.Managers[0].SystemID, 0
		for _, job := range r.Jobs {
			running += boolToInt(job.Running)
		}
		add(limitGauge, r.Limit, r.ShortToken, r.Name, id)
		add(jobsGauge, len(r.Jobs)-running, r.ShortToken, r.Name, id, "pending", "prepare_executor", "prepare")
		add(jobsGauge, running, r.ShortToken, r.Name, id, "running", "", "run") // only the agent knows the stage
		add(upGauge, boolToInt(r.Trouble == ""), r.Name)
		for _, c := range r.Cells {
			add(cellJobsGauge, c.Jobs, r.Name, c.Name)
			add(cellFreeGauge, c.Free, r.Name, c.Name)
			for _, state := range States {
				add(stateGauge, boolToInt(c.State == state), r.Name, c.Name, string(state))
			}
		}
	}
	for s, value := range values {
		labels := strings.Split(s.labels, "\x00")
		if metric, err := prometheus.NewConstMetric(s.gauge, prometheus.GaugeValue, float64(value), labels[:len(labels)-1]...); err == nil {
			metrics <- metric
		}
	}
}

func hasStaleConfig(report Report) bool {
	return report.Managers[0].Config.Error != "" || slices.ContainsFunc(report.Runners, func(r Runner) bool {
		return r.Stale != "" || slices.ContainsFunc(r.Cells, func(c Cell) bool { return c.Stale != "" })
	})
}

func boolToInt(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
