package status

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
)

// WriteTable writes the report for a terminal.
func WriteTable(out io.Writer, r Report, withJobs bool) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = printable(cells[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	row(fmt.Sprintf("%s: %d of %d jobs (concurrent), managers: %d", strings.ToUpper(r.Verdict()), r.JobCount(), r.Concurrent, len(r.Managers)))
	row()
	row("RUNNER", "CELL", "EXECUTOR", "JOBS", "FREE", "ROOM", "STATE")
	for _, runner := range r.Runners {
		for _, c := range runner.Cells {
			state := strings.TrimSuffix(c.State.Words()+": "+c.Why, ": ")
			row(runner.Name, cmp.Or(c.Name, "-"), c.Executor, fmt.Sprint(c.Jobs), fmt.Sprint(c.Free), bar(c), state)
		}
	}
	for _, runner := range r.Runners {
		if notes := runner.notes(); len(notes) > 0 {
			row()
			for _, note := range notes {
				row(runner.Name + ": " + note)
			}
		}
	}
	if withJobs {
		row()
		row("JOB", "RUNNER", "CELL", "NODE", "STATE", "AGE", "LINK")
		for _, runner := range r.Runners {
			for _, j := range runner.Jobs {
				row(j.Name, runner.Name, cmp.Or(j.Cell, "-"), cmp.Or(j.Node, "-"), j.State(), brief(r.Time.Sub(j.Accepted)), j.URL)
			}
		}
	}
	return table.Flush()
}

// State is as gitlab_runner_jobs has it.
func (j Job) State() string {
	if j.Running {
		return "running"
	}
	return "pending"
}

func bar(c Cell) string {
	const width = 10
	used := (c.Jobs*width + c.Size() - 1) / max(c.Size(), 1) * min(c.Size(), 1)
	return strings.Repeat("█", used) + strings.Repeat("░", width-used)
}

func (r Runner) notes() (notes []string) {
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
	note("earlier settings are still in use: ", r.Stale)
	for _, c := range r.Cells {
		note("earlier settings are still in use: ", c.Stale)
	}
	note("queue time: ", r.QueueTime())
	note("failures by cause: ", list(r.ByCause()))
	note("failures by node: ", list(r.ByNode()))
	return notes
}

// printable keeps a job's name from steering the terminal.
func printable(text string) string {
	return strings.Map(func(char rune) rune {
		if !unicode.IsPrint(char) {
			return ' '
		}
		return char
	}, text)
}
