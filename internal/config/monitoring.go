package config

import (
	"regexp"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/schedule"
)

// Monitoring is [runners.monitoring].
type Monitoring struct {
	// QueueThresholds say how long a job may wait in GitLab's queue before `gitlab_runner_acceptable_job_queuing_duration_exceeded_total` counts it.
	// Of those whose periods include the time at which the job is accepted, the last applies. Default: no job is counted.
	QueueThresholds []QueueThreshold `toml:"job_queuing_durations"`
	// ProjectMetrics is how many projects get `berth_project_*` metrics of their own, at most 1000. Further ones are counted together.
	// Default 0: there are no metrics by project.
	ProjectMetrics int `toml:"project_metrics"`
}

// QueueThreshold is one [[runners.monitoring.job_queuing_durations]].
type QueueThreshold struct {
	// Periods are when it applies, as in "* * 9-17 * * mon-fri *": second, minute, hour, day, month, weekday, year. Default: never.
	Periods []string `toml:"periods"`
	// Timezone is that of the periods. Default: the manager's.
	Timezone string `toml:"timezone"`
	// Threshold is the longest wait that is acceptable. Default: any is.
	Threshold Duration `toml:"threshold"`
	// JobsRunningForProject is a regular expression. A job is counted only if it matches the number of its project's jobs on instance runners,
	// from "0" to "5+". Default: any number.
	JobsRunningForProject string `toml:"jobs_running_for_project"`
}

// QueuedTooLong reports whether a job that is accepted now has waited for longer than the threshold that applies.
func (m *Monitoring) QueuedTooLong(job gitlab.JobInfo, now time.Time) bool {
	for _, q := range slices.Backward(m.QueueThresholds) {
		if q.appliesAt(now) {
			return q.isExceededBy(job)
		}
	}
	return false
}

func (q *QueueThreshold) appliesAt(now time.Time) bool {
	periods, err := schedule.ParseMachine(q.Periods, q.Timezone)
	return err == nil && len(q.Periods) > 0 && periods.Contain(now)
}

func (q *QueueThreshold) isExceededBy(job gitlab.JobInfo) bool {
	if q.Threshold <= 0 || job.TimeInQueueSeconds <= time.Duration(q.Threshold).Seconds() {
		return false
	}
	matches, _ := regexp.MatchString(q.JobsRunningForProject, job.ProjectJobsRunning) // a wrong one has a finding
	return matches
}

// checkMonitoring only warns, since a metric is no reason to take no jobs.
func (l *loader) checkMonitoring(m *Monitoring) {
	const maxProjectMetrics = 1000
	if allowed := min(max(m.ProjectMetrics, 0), maxProjectMetrics); allowed != m.ProjectMetrics {
		l.warn(&m.ProjectMetrics, CodeInvalidValue, "%d is not from 0 to %d, so %d is used", m.ProjectMetrics, maxProjectMetrics, allowed)
		m.ProjectMetrics = allowed
	}
	const consequence = "so this threshold counts no job"
	for i := range m.QueueThresholds {
		q := &m.QueueThresholds[i]
		if len(q.Periods) == 0 {
			l.warn(&q.Periods, CodeNoEffect, `there is none, %s; write ["* * * * * * *"] for all times`, consequence)
		}
		for j := range q.Periods {
			if _, err := schedule.ParseMachine(q.Periods[j:j+1], ""); err != nil {
				l.warn(&q.Periods[j], CodeInvalidValue, "%v, %s", err, consequence)
			}
		}
		if _, err := schedule.ParseMachine(nil, q.Timezone); err != nil {
			l.warn(&q.Timezone, CodeInvalidValue, "%v, %s", err, consequence)
		}
		if _, err := regexp.Compile(q.JobsRunningForProject); err != nil {
			l.warn(&q.JobsRunningForProject, CodeInvalidValue, `%.40q is not a regular expression such as "^[0-4]$", %s`, q.JobsRunningForProject, consequence)
		}
	}
}
