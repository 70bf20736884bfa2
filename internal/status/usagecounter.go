package status

import (
	"slices"
	"strings"
	"time"
)

const (
	// usageWindow is how far back usage goes, before that is rounded down to a full hour.
	usageWindow = 24 * time.Hour
	// maxUsageProjects bounds the projects that one manager counts apart, with OtherProjects.
	maxUsageProjects = 1000
	// keptUsageProjects is how many stay apart when there are too many. The gap gives new projects time to add up, and makes ranking rare.
	keptUsageProjects = 900
)

// UsageCounter adds up the jobs that end, by project and hour. The zero value is empty. It is not safe for concurrent use.
type UsageCounter struct {
	projects map[ProjectKey]hourlyTotals
}

// hourlyTotals has an element for each hour in which one of a project's jobs has ended.
type hourlyTotals []hourTotals

type hourTotals struct {
	// began is in seconds since 1970.
	began int64
	Totals
}

// ProjectLabel returns the job's project as valid text of a bounded length.
func (d JobDetail) ProjectLabel() string {
	return Shorten(strings.ToValidUTF8(d.Project, "\uFFFD"), maxName)
}

// Add counts a job that has ended. If there are too many projects, those that rank last become part of OtherProjects.
func (c *UsageCounter) Add(ended JobDetail) {
	if c.projects == nil {
		c.projects = map[ProjectKey]hourlyTotals{}
	}
	key := ProjectKey{Project: ended.ProjectLabel(), GitLab: ended.GitLab}
	hour := hourTotals{began: ended.Ended.Truncate(time.Hour).Unix(), Totals: TotalsOf(ended)}
	c.projects[key] = c.projects[key].since(windowStart(ended.Ended)).plus(hour)
	if len(c.projects) > maxUsageProjects {
		c.foldSmallest(ended.Ended)
	}
}

// foldSmallest forgets the old hours, and moves the projects that rank below keptUsageProjects to OtherProjects.
func (c *UsageCounter) foldSmallest(now time.Time) {
	other := ProjectKey{Project: OtherProjects}
	named := slices.DeleteFunc(c.ranked(now), func(project ProjectUsage) bool { return project.ProjectKey == other })
	for _, project := range named[min(keptUsageProjects, len(named)):] {
		for _, hour := range c.projects[project.ProjectKey] {
			c.projects[other] = c.projects[other].plus(hour)
		}
		delete(c.projects, project.ProjectKey)
	}
}

// Usage returns the usage of a manager that started at that time.
func (c *UsageCounter) Usage(started, now time.Time) Usage {
	since := windowStart(now)
	if started.After(since) {
		since = started
	}
	return Usage{Since: since, CompleteSince: since, Projects: c.ranked(now)}
}

// ranked forgets the hours before the window, and returns each project's totals, with the largest waste first.
func (c *UsageCounter) ranked(now time.Time) []ProjectUsage {
	start := windowStart(now)
	projects := make([]ProjectUsage, 0, len(c.projects))
	for key, hours := range c.projects {
		hours = hours.since(start)
		if len(hours) == 0 {
			delete(c.projects, key)
			continue
		}
		c.projects[key] = hours
		project := ProjectUsage{ProjectKey: key}
		for _, hour := range hours {
			project.Add(hour.Totals)
		}
		projects = append(projects, project)
	}
	slices.SortFunc(projects, byWaste)
	return projects
}

func windowStart(now time.Time) time.Time { return now.Add(-usageWindow).Truncate(time.Hour) }

func (h hourlyTotals) since(start time.Time) hourlyTotals {
	return slices.DeleteFunc(h, func(hour hourTotals) bool { return hour.began < start.Unix() })
}

func (h hourlyTotals) plus(added hourTotals) hourlyTotals {
	at := slices.IndexFunc(h, func(hour hourTotals) bool { return hour.began == added.began })
	if at < 0 {
		return append(h, added)
	}
	h[at].Add(added.Totals)
	return h
}
