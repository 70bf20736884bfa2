package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// Explanation is what the managers can say about a job. It is the output of `berth why --format json`, so fields are only ever added.
type Explanation struct {
	Time time.Time `json:"time"`
	ID   int64     `json:"id"`
	// Managers are the names of those that have answered.
	Managers []string `json:"managers"`
	// Unanswered counts those that were asked in vain.
	Unanswered int `json:"unanswered,omitempty"`
	// Jobs has one job for each GitLab with that id. A manager of an earlier release gives it no timeline.
	Jobs []JobDetail `json:"jobs"`

	// The rest is only for a job that no manager knows.

	// Runners say whether they ask for jobs.
	Runners []Intake `json:"runners,omitempty"`
	// RememberedSince is how far back every manager with a history remembers the jobs that have ended.
	RememberedSince time.Time `json:"remembered_since,omitzero"`
	// WithoutHistory names the managers that are starting or of an earlier release.
	WithoutHistory []string `json:"without_history,omitempty"`
	// UnknownHost is the host of the job's URL, if no runner has that.
	UnknownHost string `json:"unknown_host,omitempty"`
}

// LookupPath is where a manager serves its report together with what it knows of the job.
func LookupPath(ref JobRef) string { return fmt.Sprintf("%s?job=%d", ReportPath, ref.ID) }

// Explain sums up the managers' answers at the job's LookupPath.
func Explain(answers Answers, ref JobRef) Explanation {
	reports := answers.Reports
	fleet := Merge(reports...)
	e := Explanation{Time: fleet.Time, ID: ref.ID, Unanswered: len(answers.Failures), Jobs: []JobDetail{}}
	// Managers may reach GitLab by another name than people do. Then only the project tells a job from another GitLab's.
	isKnownHost := slices.ContainsFunc(fleet.Runners, func(r Runner) bool { return ref.isOn(r.URL) })
	isMeant := func(detail JobDetail) bool {
		if isKnownHost {
			return ref.isOn(detail.GitLab)
		}
		return ref.Project == "" || strings.EqualFold(ref.Project, detail.Project)
	}
	for i, report := range reports {
		manager := fleet.Managers[i].Name
		e.Managers = append(e.Managers, manager)
		for _, detail := range report.jobsWithID(ref.ID) {
			if isMeant(detail) {
				detail.Manager = manager
				e.addJob(detail)
			}
		}
	}
	if len(e.Jobs) > 0 {
		return e
	}

	for i, report := range reports {
		if report.Lookup == nil {
			e.WithoutHistory = append(e.WithoutHistory, e.Managers[i])
		} else if report.Lookup.Since.After(e.RememberedSince) {
			e.RememberedSince = report.Lookup.Since
		}
		for _, runner := range report.Runners {
			if !isKnownHost || ref.isOn(runner.URL) {
				e.addIntake(runner, e.Managers[i], report.obstacles(runner))
			}
		}
	}
	if !isKnownHost {
		e.UnknownHost = ref.Host
	}
	return e
}

// addJob lists the job, unless a later word on it is listed. Two managers know a job if one has taken it over from the other.
func (e *Explanation) addJob(detail JobDetail) {
	at := slices.IndexFunc(e.Jobs, func(listed JobDetail) bool { return listed.GitLab == detail.GitLab })
	switch {
	case at < 0:
		e.Jobs = append(e.Jobs, detail)
	case detail.lastChange().After(e.Jobs[at].lastChange()):
		e.Jobs[at] = detail
	}
}

func (d JobDetail) lastChange() time.Time {
	if d.HasEnded() {
		return d.Ended
	}
	return d.Timeline.lastBeforeEnd().At
}

// jobsWithID returns what one manager's report has of the job. An earlier release has no Lookup, but lists its jobs and recent failures.
func (r Report) jobsWithID(id int64) (found []JobDetail) {
	if r.Lookup != nil && len(r.Lookup.Jobs) > 0 {
		return r.Lookup.Jobs
	}
	for _, runner := range r.Runners {
		for _, current := range runner.Jobs {
			if current.ID == id {
				found = append(found, JobDetail{Job: current, GitLab: runner.URL, Runner: runner.Name})
			}
		}
		for _, failed := range runner.Failures {
			if failed.ID == id {
				failure := &JobFailure{Cause: job.Cause(failed.Cause), System: failed.System}
				found = append(found, JobDetail{Job: failed.Job, GitLab: runner.URL, Runner: runner.Name, Ended: failed.Ended, Failure: failure})
			}
		}
	}
	return found
}
