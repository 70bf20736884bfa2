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
	phaseIdle pool.Phase = "idle"
	phaseBusy pool.Phase = "busy"
)

var (
	machinesGauge = prometheus.NewDesc("berth_pool_machines", "Machines, by their state.", []string{"runner_name", "cell", "state"}, nil)
	waitingGauge  = prometheus.NewDesc("berth_pool_waiting_jobs", "Accepted jobs that are waiting for a machine.", []string{"runner_name", "cell"}, nil)
)

// Pools opens the VM executors of one manager. It holds what they share: their metrics, and the images that they send to machines.
type Pools struct {
	bootSeconds         *prometheus.HistogramVec
	idleSeconds, errors *prometheus.CounterVec
	images              registry.Cache

	mu        sync.Mutex
	executors []*Executor
}

// NewPools returns a Pools whose metrics are in that registry.
func NewPools(metrics prometheus.Registerer) *Pools {
	p := &Pools{
		bootSeconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "berth_pool_boot_seconds",
			Help:    "How long a machine took from being listed to being ready.",
			Buckets: []float64{5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600},
		}, []string{"runner_name", "cell"}),
		idleSeconds: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_pool_idle_seconds_total",
			Help: "Time that ready machines have spent without a job.",
		}, []string{"runner_name", "cell"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_pool_errors_total",
			Help: "Failures to list, create or delete machines, and machines that were given up for their health.",
		}, []string{"runner_name", "cell", "operation"}),
	}
	metrics.MustRegister(p, p.bootSeconds, p.idleSeconds, p.errors)
	return p
}

// entryName is the labels that tell one executor's metrics from another's.
type entryName struct{ runner, cell string }

// entryMetrics are the metrics of one executor.
type entryMetrics struct {
	pools       *Pools
	name        entryName
	bootSeconds prometheus.Observer
	idleSeconds prometheus.Counter
	errors      *prometheus.CounterVec
}

func (p *Pools) forEntry(name entryName) entryMetrics {
	labels := prometheus.Labels{"runner_name": name.runner, "cell": name.cell}
	return entryMetrics{
		pools:       p,
		name:        name,
		bootSeconds: p.bootSeconds.With(labels),
		idleSeconds: p.idleSeconds.With(labels),
		errors:      p.errors.MustCurryWith(labels),
	}
}

func (p *Pools) add(e *Executor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.executors = append(p.executors, e)
}

func (p *Pools) remove(e *Executor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.executors = slices.DeleteFunc(p.executors, func(other *Executor) bool { return other == e })
}

// countMachinesLocked returns how many machines are in each state that berth_pool_machines shows.
func (e *Executor) countMachinesLocked() map[pool.Phase]int {
	counts := map[pool.Phase]int{pool.Booting: 0, phaseIdle: 0, phaseBusy: 0, pool.Unreachable: 0, pool.Deleting: 0, pool.Foreign: 0}
	for _, m := range e.fleet.Machines() {
		switch {
		case m.Phase != pool.Ready:
			counts[m.Phase]++
		case m.Jobs > 0:
			counts[phaseBusy]++
		default:
			counts[phaseIdle]++
		}
	}
	return counts
}

// Describe implements prometheus.Collector.
func (*Pools) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- machinesGauge
	descriptions <- waitingGauge
}

// Collect implements prometheus.Collector. After a reload, two executors of one entry see the same machines, and the newer one's count is used.
func (p *Pools) Collect(metrics chan<- prometheus.Metric) {
	p.mu.Lock()
	executors := slices.Clone(p.executors)
	p.mu.Unlock()
	machines := map[entryName]map[pool.Phase]int{}
	waiting := map[entryName]int{}
	for _, e := range executors {
		e.mu.Lock()
		machines[e.metrics.name] = e.countMachinesLocked()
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
