package status

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// projectSeriesIdleTime is how long a project keeps its series after its last job.
const projectSeriesIdleTime = 24 * time.Hour

// projectCounter is a metric by project, and the part of the totals that it shows.
type projectCounter struct {
	description *prometheus.Desc
	value       func(Totals) float64
}

func newProjectCounter(name, help string, value func(Totals) float64) projectCounter {
	return projectCounter{prometheus.NewDesc("berth_project_"+name+"_total", help, []string{"runner_name", "project"}, nil), value}
}

var projectCounters = []projectCounter{
	newProjectCounter("jobs", "Jobs that have ended.", func(t Totals) float64 { return float64(t.Jobs) }),
	newProjectCounter("job_seconds", "Their run time.", func(t Totals) float64 { return t.JobSeconds }),
	newProjectCounter("cpu_requested_core_seconds", "Measured jobs' CPU requests, times their run time.", func(t Totals) float64 { return t.CPU.Requested }),
	newProjectCounter("cpu_used_core_seconds", "Their peaks of CPU, times their run time.", func(t Totals) float64 { return t.CPU.Used }),
	newProjectCounter("cpu_unused_core_seconds", "The CPU that they requested above their peaks, times their run time.", func(t Totals) float64 { return t.CPU.Unused }),
	newProjectCounter("memory_requested_byte_seconds", "Measured jobs' memory requests, times their run time.", func(t Totals) float64 { return t.Memory.Requested }),
	newProjectCounter("memory_used_byte_seconds", "Their peaks of memory, times their run time.", func(t Totals) float64 { return t.Memory.Used }),
	newProjectCounter("memory_unused_byte_seconds", "The memory that they requested above their peaks, times their run time.", func(t Totals) float64 { return t.Memory.Unused }),
}

// ProjectMetrics is a Prometheus collector of the use by project. The zero value has no series.
type ProjectMetrics struct {
	mu sync.Mutex
	// runners has each runner's series, by project.
	runners map[string]map[string]projectSeries
}

type projectSeries struct {
	Totals
	lastJob time.Time
}

// Add counts a job that has ended, unless the limit is 0.
// Once that many of the runner's projects have series, further ones are counted as OtherProjects.
func (m *ProjectMetrics) Add(ended JobDetail, limit int) {
	if limit <= 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.runners == nil {
		m.runners = map[string]map[string]projectSeries{}
	}
	projects := m.runners[ended.Runner]
	if projects == nil {
		projects = map[string]projectSeries{}
		m.runners[ended.Runner] = projects
	}
	name := ended.ProjectLabel()
	_, hasSeries := projects[name]
	_, hasOther := projects[OtherProjects]
	if !hasSeries && len(projects)-boolToInt(hasOther) >= limit {
		name = OtherProjects
	}
	series := projects[name]
	series.Add(TotalsOf(ended))
	series.lastJob = ended.Ended
	projects[name] = series
}

// Describe implements prometheus.Collector.
func (*ProjectMetrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, counter := range projectCounters {
		descriptions <- counter.description
	}
}

// Collect implements prometheus.Collector. It drops the series of idle projects, which makes room for others.
func (m *ProjectMetrics) Collect(metrics chan<- prometheus.Metric) {
	for runner, projects := range m.current() {
		for name, series := range projects {
			for _, counter := range projectCounters {
				if metric, err := prometheus.NewConstMetric(counter.description, prometheus.CounterValue, counter.value(series.Totals), runner, name); err == nil {
					metrics <- metric
				}
			}
		}
	}
}

// current drops the idle series, and returns a copy of the rest, so that no job waits for a scrape.
func (m *ProjectMetrics) current() map[string]map[string]projectSeries {
	m.mu.Lock()
	defer m.mu.Unlock()
	copied := map[string]map[string]projectSeries{}
	for runner, projects := range m.runners {
		maps.DeleteFunc(projects, func(_ string, series projectSeries) bool { return time.Since(series.lastJob) > projectSeriesIdleTime })
		copied[runner] = maps.Clone(projects)
	}
	return copied
}
