package warmpods

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// Metrics holds the metrics of all of a manager's pools.
type Metrics struct {
	pods         *prometheus.GaugeVec
	hits, misses *prometheus.CounterVec
}

// NewMetrics registers them.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	m := &Metrics{
		pods: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "berth_warm_pods",
			Help: "The idle warm pods that this manager keeps.",
		}, []string{"runner_name", "cell", "state"}),
		hits: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_warm_pod_hits_total",
			Help: "Jobs that took a warm pod, by whether its build container was kept or replaced.",
		}, []string{"runner_name", "cell", "build"}),
		misses: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_warm_pod_misses_total",
			Help: "Jobs that got a new pod although their runner has warm pods.",
		}, []string{"runner_name", "cell", "reason"}),
	}
	registry.MustRegister(m.pods, m.hits, m.misses)
	return m
}

// entryMetrics are those of one pool.
type entryMetrics struct {
	all          *Metrics
	runner, cell string
}

// of returns an entry's metrics. It starts the counters at zero, so that their first step shows in a rate.
func (m *Metrics) of(runner *config.Runner) entryMetrics {
	e := entryMetrics{all: m, runner: runner.Label(), cell: runner.Cell.Name}
	for _, claim := range []job.WarmClaim{job.KeepBuild, job.ReplaceBuild} {
		m.hits.WithLabelValues(e.runner, e.cell, string(claim))
	}
	for _, miss := range jobpod.WarmMisses() {
		m.misses.WithLabelValues(e.runner, e.cell, string(miss))
	}
	return e
}

func (e entryMetrics) countHit(claim job.WarmClaim) {
	e.all.hits.WithLabelValues(e.runner, e.cell, string(claim)).Inc()
}

func (e entryMetrics) countMiss(miss jobpod.WarmMiss) {
	e.all.misses.WithLabelValues(e.runner, e.cell, string(miss)).Inc()
}

func (e entryMetrics) setPods(ready, starting int) {
	e.all.pods.WithLabelValues(e.runner, e.cell, "ready").Set(float64(ready))
	e.all.pods.WithLabelValues(e.runner, e.cell, "starting").Set(float64(starting))
}

func (e entryMetrics) forgetPods() {
	e.all.pods.DeletePartialMatch(prometheus.Labels{"runner_name": e.runner, "cell": e.cell})
}
