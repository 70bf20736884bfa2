package vm

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/registry"
)

// A machine that is ready is shown as one of these.
const (
	idle pool.Phase = "idle"
	busy pool.Phase = "busy"
)

var (
	machinesGauge = prometheus.NewDesc("berth_pool_machines", "Machines, by their state.", []string{"runner_name", "cell", "state"}, nil)
	waitingGauge  = prometheus.NewDesc("berth_pool_waiting_jobs", "Accepted jobs that are waiting for a machine.", []string{"runner_name", "cell"}, nil)
)

// Pools opens the executors of one manager, and holds their metrics and the images that they send to machines.
type Pools struct {
	boots        *prometheus.HistogramVec
	idle, errors *prometheus.CounterVec
	images       registry.Cache

	mu   sync.Mutex
	open []*Executor
}

// NewPools registers the metrics.
func NewPools(metrics prometheus.Registerer) *Pools {
	p := &Pools{
		boots: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "berth_pool_boot_seconds",
			Help:    "How long a machine took from being listed to being ready.",
			Buckets: []float64{5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600},
		}, []string{"runner_name", "cell"}),
		idle: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_pool_idle_seconds_total",
			Help: "Time that ready machines have spent without a job.",
		}, []string{"runner_name", "cell"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_pool_errors_total",
			Help: "Failures to list, create or delete machines, and machines that were given up for their health.",
		}, []string{"runner_name", "cell", "operation"}),
	}
	metrics.MustRegister(p, p.boots, p.idle, p.errors)
	return p
}

type entry struct{ runner, cell string }

type entryMetrics struct {
	pools  *Pools
	name   entry
	boots  prometheus.Observer
	idle   prometheus.Counter
	errors *prometheus.CounterVec
}

func (p *Pools) forEntry(name entry) entryMetrics {
	labels := prometheus.Labels{"runner_name": name.runner, "cell": name.cell}
	return entryMetrics{
		pools:  p,
		name:   name,
		boots:  p.boots.With(labels),
		idle:   p.idle.With(labels),
		errors: p.errors.MustCurryWith(labels),
	}
}

func (p *Pools) add(e *Executor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = append(p.open, e)
}

func (p *Pools) remove(e *Executor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = slices.DeleteFunc(p.open, func(other *Executor) bool { return other == e })
}

// countMachines needs the lock.
func (e *Executor) countMachines() map[pool.Phase]int {
	counts := map[pool.Phase]int{pool.Booting: 0, idle: 0, busy: 0, pool.Unreachable: 0, pool.Deleting: 0, pool.Foreign: 0}
	for _, m := range e.fleet.Machines() {
		switch {
		case m.Phase != pool.Ready:
			counts[m.Phase]++
		case m.Jobs > 0:
			counts[busy]++
		default:
			counts[idle]++
		}
	}
	return counts
}

// Describe implements prometheus.Collector.
func (*Pools) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- machinesGauge
	descriptions <- waitingGauge
}

// Collect implements prometheus.Collector. After a reload, two generations of an entry see the same machines, and the newer speaks.
func (p *Pools) Collect(metrics chan<- prometheus.Metric) {
	p.mu.Lock()
	open := slices.Clone(p.open)
	p.mu.Unlock()
	machines := map[entry]map[pool.Phase]int{}
	waiting := map[entry]int{}
	for _, e := range open {
		e.mu.Lock()
		machines[e.metrics.name] = e.countMachines()
		waiting[e.metrics.name] += e.waiting
		e.mu.Unlock()
	}
	for name := range machines {
		metrics <- prometheus.MustNewConstMetric(waitingGauge, prometheus.GaugeValue, float64(waiting[name]), name.runner, name.cell)
		for state, count := range machines[name] {
			metrics <- prometheus.MustNewConstMetric(machinesGauge, prometheus.GaugeValue, float64(count), name.runner, name.cell, string(state))
		}
	}
}
