package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// This file holds the summaries that both the page and the table show.

// QueueTime describes how long the recent jobs were queued in GitLab, or is empty.
func (r Runner) QueueTime() string {
	if len(r.QueueSeconds) == 0 {
		return ""
	}
	sorted := slices.Sorted(slices.Values(r.QueueSeconds))
	of := func(seconds float64) string { return formatDuration(fromSeconds(seconds)) }
	return fmt.Sprintf("median %s, longest %s", of(sorted[len(sorted)/2]), of(sorted[len(sorted)-1]))
}

const lastHour = "in the last hour"

// failuresPeriod says how far back the failures are all known, as in "in the last hour". A manager knows of none from before its start.
func (r Report) failuresPeriod() string {
	var latest time.Time
	for _, m := range r.Managers {
		if m.Started.After(latest) {
			latest = m.Started
		}
	}
	if r.Time.Sub(latest) >= Recent {
		return lastHour
	}
	return fmt.Sprintf("since the manager started %s ago", formatDuration(r.Time.Sub(latest)))
}

// waitingJobs describes what the runner's jobs wait for. Jobs that wait for the same thing share a line, with the reason of the first.
func (r Runner) waitingJobs() (lines []string) {
	var kinds []string
	byKind := map[string][]Job{}
	for _, job := range r.Jobs {
		kind, _, _ := strings.Cut(job.Waiting, ":")
		if kind == "" {
			continue
		}
		if byKind[kind] == nil {
			kinds = append(kinds, kind)
		}
		byKind[kind] = append(byKind[kind], job)
	}
	for _, kind := range kinds {
		jobs := byKind[kind]
		who := fmt.Sprintf("job %d is", jobs[0].ID)
		if len(jobs) > 1 {
			who = fmt.Sprintf("job %d and %d more are", jobs[0].ID, len(jobs)-1)
		}
		lines = append(lines, who+" waiting for "+jobs[0].Waiting)
	}
	return lines
}

// formatDuration rounds a duration to whole seconds, minutes or hours.
func formatDuration(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.0f h", d.Hours())
}

// Count is the number of failures that share a cause or a node. System counts those that the infrastructure caused.
type Count struct {
	Name        string
	All, System int
}

// ByCause counts the recent failures by cause, with system failures first.
func (r Runner) ByCause() []Count {
	return count(r.Failures, func(f Failure) string { return f.Cause })
}

// ByNode counts the recent failures of the nodes that have the most.
func (r Runner) ByNode() []Count {
	const most = 8
	counts := count(r.Failures, func(f Failure) string { return f.Node })
	return counts[:min(len(counts), most)]
}

func count(failures []Failure, key func(Failure) string) []Count {
	counts := map[string]Count{}
	for _, failure := range failures {
		name := key(failure)
		c := counts[name]
		c.Name = name
		c.All++
		if failure.System {
			c.System++
		}
		counts[name] = c
	}
	delete(counts, "")
	return slices.SortedFunc(maps.Values(counts), func(a, b Count) int {
		return cmp.Or(b.System-a.System, b.All-a.All, cmp.Compare(a.Name, b.Name))
	})
}

// Size returns the cell's jobs plus its free slots.
func (c Cell) Size() int { return c.Jobs + c.Free }

// Label returns the state as the page and the table show it.
func (s State) Label() string {
	switch s {
	case Taking:
		return "taking jobs"
	case CircuitOpen:
		return "set aside"
	}
	return string(s)
}
