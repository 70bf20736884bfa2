package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// usualProjects is how many projects the table lists, unless it is to list all.
const usualProjects = 5

// TableOptions say what a table lists in full.
type TableOptions struct{ Jobs, Projects bool }

// WriteTable writes a merged report for a terminal.
func WriteTable(out io.Writer, r Report, options TableOptions) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = Printable(cells[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	row(r.headline())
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
	for _, cells := range r.Usage.tableRows(options.Projects) {
		row(cells...)
	}
	if options.Jobs {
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

// headline is the table's first line. It counts jobs against concurrent, so it names any other limit that makes the fleet full.
func (r Report) headline() string {
	verdict := r.Verdict()
	line := fmt.Sprintf("%s: %d of %d jobs (concurrent), managers: %d", strings.ToUpper(string(verdict)), r.JobCount(), r.Concurrent, len(r.Managers))
	limits := r.limitsReached()
	switch {
	case verdict != VerdictFull || len(limits) == 0:
		return line
	case len(limits) == 1:
		return line + "; " + limits[0]
	}
	return fmt.Sprintf("%s; %s, and %d more below", line, limits[0], len(limits)-1)
}

// limitsReached says what makes entries and cells full, other than concurrent. In a merged report, a limit is the sum of the managers'.
func (r Report) limitsReached() (limits []string) {
	for _, runner := range r.Runners {
		for _, cell := range runner.Cells {
			switch {
			case cell.State != Full || cell.Why == concurrentReached:
			case cell.Why == runnerLimitReached:
				limits = append(limits, fmt.Sprintf("runner %s has reached its limit of %d", runner.Name, runner.Limit))
			case cell.Why == cellLimitReached:
				limits = append(limits, fmt.Sprintf("cell %s has reached its limit of %d", runner.title(cell), cell.Limit))
			default:
				limits = append(limits, runner.title(cell)+" has no room in its quota or pool")
			}
		}
	}
	return slices.Compact(limits)
}

// tableRows returns the part of the table with the use by project. Unless that is asked for in full, it is left out while it is empty.
func (u *Usage) tableRows(inFull bool) [][]string {
	switch {
	case !inFull && (u == nil || len(u.Projects) == 0):
		return nil
	case u == nil:
		return [][]string{nil, {NoUsage}}
	}
	listed := len(u.Projects)
	if !inFull {
		listed = min(listed, usualProjects)
	}
	rows := [][]string{
		nil,
		{"Use by project, for " + u.period() + ". CPU is in core-minutes, and memory in GiB-minutes."},
		{"PROJECT", "JOBS", "MEASURED", "JOB-MINUTES", "CPU REQUESTED", "USED", "UNUSED", "MEMORY REQUESTED", "USED", "UNUSED"},
	}
	rows = append(rows, u.rows(listed)...)
	if listed < len(u.Projects) {
		rows = append(rows, []string{fmt.Sprintf("--projects lists %d more", len(u.Projects)-listed)})
	}
	if omission := u.Omission(); omission != "" {
		rows = append(rows, []string{omission})
	}
	return rows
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
		title := ""
		if c.Name != "" {
			title = "cell " + c.Name + ": "
		}
		note(title, c.quotaNotice())
		note(title, c.WarmPods.String())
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
