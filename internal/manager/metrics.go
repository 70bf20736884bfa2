package manager

import (
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
	"github.com/berth-ci/berth/internal/version"
)

// The names, labels and buckets that begin with gitlab_runner_ are gitlab-runner's, so that existing dashboards work.

// jobMode is gitlab-runner's label value for a job that is a script.
const jobMode = "traditional"

// The phases between a job's acceptance and its agent's start.
const (
	startPhasePlan  = "plan"
	startPhasePlace = "place"
	startPhaseStart = "start"
)

// managerMetrics are the counters and histograms of all runners. The gauges come from the manager's status.
type managerMetrics struct {
	jobs, failed, requests, failures, moves      *prometheus.CounterVec
	durations, queues, latencies, phases, stages *prometheus.HistogramVec
	queuedTooLong                                *prometheus.CounterVec
	projects                                     *status.ProjectMetrics
}

func newManagerMetrics(registry prometheus.Registerer) *managerMetrics {
	auto := promauto.With(registry)
	counter := func(name, labels, help string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, strings.Fields(labels))
	}
	histogram := func(name, labels, help string, buckets ...float64) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, strings.Fields(labels))
	}
	auto.NewGauge(prometheus.GaugeOpts{Name: "gitlab_runner_version_info", Help: "Always 1.", ConstLabels: prometheus.Labels{
		"name": "berth", "version": version.Release, "revision": version.Revision(), "branch": "", "built_at": "",
		"go_version": runtime.Version(), "os": runtime.GOOS, "architecture": runtime.GOARCH,
	}}).Set(1)
	projects := &status.ProjectMetrics{}
	if registry != nil {
		registry.MustRegister(projects)
	}
	return &managerMetrics{
		projects: projects,
		jobs:     counter("gitlab_runner_jobs_total", "runner runner_name system_id", "Jobs that this manager has accepted."),
		failed:   counter("gitlab_runner_failed_jobs_total", "runner runner_name failure_reason mode", "Failed jobs, by GitLab's reason."),
		requests: counter("gitlab_runner_api_request_statuses_total", "runner system_id endpoint status method", "The manager's requests to GitLab. Status 0 is no answer."),
		failures: counter("berth_job_failures_total", "runner_name cell cause", "Failed jobs, by their cause."),
		moves:    counter("berth_job_moves_total", "runner_name cell cause", "Jobs that left this cell for another before they had started."),
		durations: histogram("gitlab_runner_job_duration_seconds", "runner runner_name system_id mode", "From a job's acceptance to its end.",
			30, 60, 300, 600, 1800, 3600, 7200, 10800, 18000, 36000),
		queues: histogram("gitlab_runner_job_queue_duration_seconds", "runner runner_name system_id project_jobs_running", "How long jobs were queued in GitLab.",
			1, 3, 10, 30, 60, 120, 300, 900, 1800, 3600),
		latencies: histogram("gitlab_runner_api_request_duration_seconds", "runner system_id endpoint status_class method", "How long those requests took, held ones included.",
			0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
		phases: histogram("berth_job_start_seconds", "runner_name cell phase", "The time until a job's agent runs, by phase.", 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600),
		stages: histogram("berth_job_stage_seconds", "runner_name stage", "How long the stages of jobs took, as their agents say.", 1, 5, 15, 60, 300, 900, 3600),
		queuedTooLong: counter("gitlab_runner_acceptable_job_queuing_duration_exceeded_total", "runner runner_name system_id",
			"Jobs that were queued for longer than [runners.monitoring] accepts."),
	}
}

// runnerMetrics records the metrics of one runner.
type runnerMetrics struct {
	*managerMetrics
	jobStatus             *jobStatusStore
	token, name, systemID string
}

// initCounters creates the counters that alerts use, so that their first increase shows in a rate.
func (m runnerMetrics) initCounters() {
	m.jobs.WithLabelValues(m.token, m.name, m.systemID)
	m.queuedTooLong.WithLabelValues(m.token, m.name, m.systemID)
	m.failed.WithLabelValues(m.token, m.name, string(gitlab.SystemFailure), jobMode)
	m.failed.WithLabelValues(m.token, m.name, string(gitlab.ScriptFailure), jobMode)
}

// initCellCounters is initCounters for one of the runner's cells.
func (m runnerMetrics) initCellCounters(cell string) {
	m.failures.WithLabelValues(m.name, cell, string(job.CauseScript))
	m.failures.WithLabelValues(m.name, cell, string(job.CauseSystem))
}

func (m runnerMetrics) jobAccepted(info gitlab.JobInfo, monitoring *config.Monitoring) {
	m.jobs.WithLabelValues(m.token, m.name, m.systemID).Inc()
	running := info.ProjectJobsRunning
	if count, err := strconv.ParseUint(strings.TrimSuffix(running, "+"), 10, 8); err != nil || count > 5 { // GitLab says "0" to "5+"
		running = ""
	}
	m.queues.WithLabelValues(m.token, m.name, m.systemID, running).Observe(info.TimeInQueueSeconds)
	m.jobStatus.addQueueTime(m.name, info.TimeInQueueSeconds)
	if monitoring.QueuedTooLong(info, time.Now()) {
		m.queuedTooLong.WithLabelValues(m.token, m.name, m.systemID).Inc()
	}
}

func (m runnerMetrics) startPhaseEnded(cell, phase string, took time.Duration) {
	m.phases.WithLabelValues(m.name, cell, phase).Observe(took.Seconds())
}

func (m runnerMetrics) jobMoved(cell string, cause job.Cause) {
	m.moves.WithLabelValues(m.name, cell, string(cause)).Inc()
}

func (m runnerMetrics) jobEnded(ended status.JobDetail, monitoring *config.Monitoring) {
	m.projects.Add(ended, monitoring.ProjectMetrics)
	m.durations.WithLabelValues(m.token, m.name, m.systemID, jobMode).Observe(ended.Duration().Seconds())
	for _, stage := range ended.Stages {
		m.stages.WithLabelValues(m.name, stage.Name).Observe(stage.Seconds)
	}
	if ended.HasFailed() {
		m.failed.WithLabelValues(m.token, m.name, string(ended.Failure.Reason), jobMode).Inc()
		m.failures.WithLabelValues(m.name, ended.Cell, string(ended.Failure.Cause)).Inc()
	}
}

func (m runnerMetrics) requestEnded(call gitlab.Call) {
	m.requests.WithLabelValues(m.token, m.systemID, call.Endpoint, strconv.Itoa(call.Status), call.Method).Inc()
	m.latencies.WithLabelValues(m.token, m.systemID, call.Endpoint, strconv.Itoa(call.Status/100)+"xx", call.Method).Observe(call.Took.Seconds())
}
