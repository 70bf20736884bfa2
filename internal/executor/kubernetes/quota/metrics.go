package quota

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/config"
)

// Metrics holds the metrics that show whether a manager is idle or full. Its gauges are read from the gates at each scrape.
type Metrics struct {
	declines, oversized, rejections *prometheus.CounterVec
	lag                             prometheus.Histogram

	mu    sync.Mutex
	gates map[*Gate]bool
}

// entryLabels are the labels of one executor's metrics.
type entryLabels struct{ runner, cell string }

func labelsOf(runner *config.Runner) entryLabels {
	return entryLabels{runner: runner.Label(), cell: runner.Cell.Name}
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("berth_capacity_"+name, help, labels, nil)
}

var (
	roomGauge      = gauge("room", "What is left of a quota's resource, before reservations, in cores, bytes or objects.", "cluster", "namespace", "quota", "resource")
	headroomGauge  = gauge("rollout_headroom", "How much of that jobs leave free for a rollout of the managers.", "cluster", "namespace", "quota", "resource")
	roomJobsGauge  = gauge("room_jobs", "How many more jobs of the configured size the quotas would let in. Absent where none applies.", "runner_name", "cell")
	limitJobsGauge = gauge("limit_jobs", "How many such jobs they would let into an empty namespace.", "runner_name", "cell")
	heldGauge      = gauge("reservations", "Reservations held for open job requests, and for pods that are not in view yet.", "runner_name", "cell")
	waitingGauge   = gauge("waiting_jobs", "Accepted jobs that are waiting for quota.", "runner_name", "cell")
	decliningGauge = gauge("declining", "1 while no job is asked for, for that reason.", "runner_name", "cell", "reason")
)

// NewMetrics registers the metrics of all of a manager's gates.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "berth_capacity_" + name, Help: help}, append([]string{"runner_name", "cell"}, labels...))
	}
	m := &Metrics{
		declines:   counter("declines_total", "Times that a runner entry stopped asking for jobs.", "reason"),
		oversized:  counter("oversized_jobs_total", "Jobs that were larger than their reservation."),
		rejections: counter("rejections_total", "Writes for a job that a full quota refused."),
		lag: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "berth_capacity_quota_lag_seconds",
			Help:    "How long the quotas' status disagreed with the pods in view.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2, 14),
		}),
		gates: map[*Gate]bool{},
	}
	registry.MustRegister(m, m.declines, m.oversized, m.rejections, m.lag)
	return m
}

// CountRejection counts a write for one of the entry's jobs that a full quota has refused. The entry need not have a gate.
func (m *Metrics) CountRejection(runner *config.Runner) {
	labels := labelsOf(runner)
	m.rejections.WithLabelValues(labels.runner, labels.cell).Inc()
}

func (m *Metrics) declinesOf(e entryLabels) *prometheus.CounterVec {
	return m.declines.MustCurryWith(prometheus.Labels{"runner_name": e.runner, "cell": e.cell})
}

// add includes a gate in scrapes. It starts the gate's counters at zero, so that their first step shows in a rate.
func (m *Metrics) add(g *Gate) {
	for _, reason := range declineReasons {
		m.declines.WithLabelValues(g.runner, g.cell, string(reason))
	}
	m.oversized.WithLabelValues(g.runner, g.cell)
	m.rejections.WithLabelValues(g.runner, g.cell)
	g.cache.timeLagIn(m.lag)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gates[g] = true
}

func (m *Metrics) remove(g *Gate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.gates, g)
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{roomGauge, headroomGauge, roomJobsGauge, limitJobsGauge, heldGauge, waitingGauge, decliningGauge} {
		descriptions <- description
	}
}

// series is a gauge with its label values, as a map key.
type series struct {
	gauge  *prometheus.Desc
	labels [4]string
	count  int
}

func seriesOf(gauge *prometheus.Desc, labels ...string) series {
	s := series{gauge: gauge, count: len(labels)}
	copy(s.labels[:], labels)
	return s
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	values := gaugeValues{}
	newest := map[entryLabels]time.Time{}
	for g := range m.gates {
		s := g.cache.Snapshot()
		reserved, _ := g.sizes.Choose(s.Quotas)
		values.setQuotaGauges(g, s, reserved.Size)

		g.mu.Lock()
		values[seriesOf(heldGauge, g.runner, g.cell)] += float64(g.allocator.Held())
		values[seriesOf(waitingGauge, g.runner, g.cell)] += float64(g.allocator.Waiting())
		lastReserveAt := g.lastReserveAt
		g.mu.Unlock()

		// After a reload, the entry's old gate only finishes its jobs. The one that reserved last stands for the entry.
		if !lastReserveAt.Before(newest[g.entryLabels]) {
			newest[g.entryLabels] = lastReserveAt
			values.setEntryGauges(g, s, reserved.Size)
		}
	}
	for s, value := range values {
		metrics <- prometheus.MustNewConstMetric(s.gauge, prometheus.GaugeValue, value, s.labels[:s.count]...)
	}
}

// gaugeValues collects one scrape, with one value for each series however many gates report it.
type gaugeValues map[series]float64

func (values gaugeValues) setQuotaGauges(g *Gate, s Snapshot, reserved capacity.Size) {
	for _, limit := range s.Quotas.LimitsFor(reserved) {
		room := s.Room(limit)
		headroom := s.HeadroomOf(limit, reserved)
		labels := []string{g.cache.client.Host, g.cache.client.Namespace, limit.Quota(), string(limit.Resource)}
		values[seriesOf(roomGauge, labels...)] = room.AsApproximateFloat64()
		values[seriesOf(headroomGauge, labels...)] = headroom.AsApproximateFloat64()
	}
}

func (values gaugeValues) setEntryGauges(g *Gate, s Snapshot, reserved capacity.Size) {
	usual := g.sizes.UsualSize()
	if fit, limited := s.Fit(reserved, usual); limited {
		all, _ := s.WithoutPods().Fit(reserved, usual)
		values[seriesOf(roomJobsGauge, g.runner, g.cell)] = float64(fit)
		values[seriesOf(limitJobsGauge, g.runner, g.cell)] = float64(all)
	}
	for _, reason := range declineReasons {
		values[seriesOf(decliningGauge, g.runner, g.cell, string(reason))] = 0
	}
	if reason := g.declines.current(); reason != "" {
		values[seriesOf(decliningGauge, g.runner, g.cell, string(reason))] = 1
	}
}

// statusLagTimer times each period in which the quotas' status and the pods disagree.
type statusLagTimer struct {
	// histogram is nil until a gate has opened.
	histogram prometheus.Observer
	since     time.Time
}

func (l *statusLagTimer) observe(lags bool) {
	switch {
	case l.histogram == nil:
	case lags && l.since.IsZero():
		l.since = time.Now()
	case !lags && !l.since.IsZero():
		l.histogram.Observe(time.Since(l.since).Seconds())
		l.since = time.Time{}
	}
}
