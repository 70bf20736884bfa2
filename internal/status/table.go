package status

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
)

// WriteTable writes a merged report for a terminal.
func WriteTable(out io.Writer, r Report, withJobs bool) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = Printable(cells[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	row(fmt.Sprintf("%s: %d of %d jobs (concurrent), managers: %d", strings.ToUpper(string(r.Verdict())), r.JobCount(), r.Concurrent, len(r.Managers)))
	row()
	row("MANAGER", "ADDRESS", "VERSION", "PHASE", "JOBS", "STATE")
	for _, m := range r.Managers {
		release, _, _ := strings.Cut(m.Version, " ")
		jobs := fmt.Sprintf("%d of %d", *cmp.Or(m.Jobs, new(0)), m.Concurrent)
		row(m.Name, cmp.Or(m.Address, "-"), release, string(m.Phase), jobs, strings.TrimSuffix(string(m.Verdict)+": "+m.Trouble, ": "))
	}
	row()
	row("RUNNER", "CELL", "EXECUTOR", "JOBS", "FREE", "ROOM", "STATE")
	for _, runner := range r.Runners {
		for _, c := range runner.Cells {
			state := strings.TrimSuffix(c.State.Label()+": "+c.Why, ": ")
			row(runner.Name, cmp.Or(c.Name, "-"), cmp.Or(c.Executor, "-"), fmt.Sprint(c.Jobs), fmt.Sprint(c.Free), usageBar(c), state)
		}
	}
	for _, runner := range r.Runners {
		if notes := runner.notes(r.failuresPeriod()); len(notes) > 0 {
			row()
			for _, note := range notes {
				row(runner.Name + ": " + note)
			}
		}
	}
	if withJobs {
		row()
		row("ID", "PROJECT", "STAGE", "JOB", "SIZE", "STATE", "AGE", "MANAGER", "RUNNER", "CELL", "NODE", "LINK")
		for _, runner := range r.Runners {
			for _, j := range runner.Jobs {
				row(fmt.Sprint(j.ID), cmp.Or(j.Project, "-"), cmp.Or(j.Stage, "-"), cmp.Or(j.Name, "-"), cmp.Or(j.Size.String(), "-"),
					j.phaseLabel(), formatDuration(r.Time.Sub(j.Accepted)), j.Manager, runner.Name, cmp.Or(j.Cell, "-"), cmp.Or(j.Node, "-"), j.URL)
			}
		}
	}
	return table.Flush()
}

// State returns "running" or "pending", as the state label of gitlab_runner_jobs does.
func (j Job) State() string {
	if j.Running {
		return "running"
	}
	return "pending"
}

// phaseLabel returns State, or for a pending job the phase that it is in.
func (j Job) phaseLabel() string {
	switch j.Phase {
	case JobPlanning:
		return "planning"
	case JobPlacing:
		return "placing"
	case JobStarting:
		return "starting"
	}
	return j.State()
}

// usageBar draws how full a cell is.
func usageBar(c Cell) string {
	const width = 10
	used := 0
	if size := c.Size(); size > 0 {
		used = (c.Jobs*width + size - 1) / size // rounded up, so that one job shows
	}
	return strings.Repeat("█", used) + strings.Repeat("░", width-used)
}

// notes returns the lines that follow the table for one runner.
func (r Runner) notes(failuresPeriod string) (notes []string) {
	note := func(title, text string) {
		if text != "" {
			notes = append(notes, title+text)
		}
	}
	list := func(counts []Count) string {
		parts := make([]string, len(counts))
		for i, c := range counts {
			parts[i] = fmt.Sprintf("%s %d", c.Name, c.All)
		}
		return strings.Join(parts, ", ")
	}
	note("", r.Trouble)
	note("", r.overdueNotice())
	note(earlierSettings, r.Stale)
	for _, c := range r.Cells {
		note(earlierSettings, c.Stale)
		if c.Name == "" {
			note("", c.quotaNotice())
		} else {
			note("cell "+c.Name+": ", c.quotaNotice())
		}
	}
	notes = append(notes, r.waitingJobs()...)
	note("queue time: ", r.QueueTime())
	note("failures by cause: ", list(r.ByCause()))
	note("failures by node: ", list(r.ByNode()))
	if failuresPeriod != lastHour && len(r.Failures) > 0 {
		note("these are the failures ", failuresPeriod)
	}
	return notes
}

// Printable replaces control characters with spaces, so that a job's name or a server's answer cannot control the terminal.
func Printable(text string) string {
	return strings.Map(func(char rune) rune {
		if !unicode.IsPrint(char) {
			return ' '
		}
		return char
	}, text)
}
