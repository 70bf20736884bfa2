package check

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/vm"
)

// Deployment describes the managers that run a config.
type Deployment struct {
	Replicas int
	// OtherRequests is the request_concurrency of all other managers on the same token, added up.
	OtherRequests int
}

// jobLimit is a number of jobs, and the setting that it comes from. Zero means no limit.
type jobLimit struct {
	jobs    int
	setting string
}

// lowest returns the tightest limit, or the first of several that are equal.
func lowest(limits ...jobLimit) jobLimit {
	limits = slices.DeleteFunc(limits, func(c jobLimit) bool { return c.jobs <= 0 })
	return slices.MinFunc(limits, func(a, b jobLimit) int { return a.jobs - b.jobs })
}

// cellGroup is the cells of one [[runners.cells]] table. Its figures are for each of them.
type cellGroup struct {
	first *config.Runner
	count int
	// perManager is one manager's limit. sharedSlots is the size of a pool whose machines all managers use, or 0.
	perManager  jobLimit
	sharedSlots int
	warm        int
}

func groupsOf(runner *config.Runner, concurrent int) (groups []cellGroup) {
	for _, cell := range runner.ResolvedCells() {
		if last := len(groups) - 1; last >= 0 && groups[last].first.Cell.Group == cell.Cell.Group {
			groups[last].count++
			continue
		}
		g := cellGroup{first: cell, count: 1}
		machines := jobLimit{}
		if cell.HasMachines() {
			limits := vm.LimitsOf(cell)
			for _, policy := range cell.PoolPolicies() {
				g.warm = max(g.warm, limits.MachinesFor(policy.IdleCount))
			}
			if cell.Executor != config.ExecutorMachine {
				g.sharedSlots = limits.MaxMachines * limits.Capacity
				machines = jobLimit{g.sharedSlots, "max_instances"}
			}
		}
		g.perManager = lowest(jobLimit{cell.Limit, "limit"}, machines, jobLimit{concurrent, "concurrent"})
		if cell.Cell.Paused || !cell.CanRun() {
			g.perManager = jobLimit{0, "paused"}
			g.sharedSlots = 0
		}
		groups = append(groups, g)
	}
	return groups
}

// totalJobs returns how many jobs the whole group can run under that many managers.
func (g cellGroup) totalJobs(managers int) int {
	return g.count * min(g.perManager.jobs*managers, cmp.Or(g.sharedSlots, g.perManager.jobs*managers))
}

// totalWarm returns the group's idle machines under that many managers. A shared pool's machines count once.
func (g cellGroup) totalWarm(managers int) int {
	if g.first.Executor != config.ExecutorMachine {
		managers = 1
	}
	return g.count * g.warm * managers
}

func (g cellGroup) name() string {
	if g.count > 1 {
		return g.first.Cell.Name + " ..."
	}
	return cmp.Or(g.first.Cell.Name, "-")
}

// ExplainCapacity writes how many jobs each entry of that name, or every entry, can run at once. It calls nothing.
func (r *Report) ExplainCapacity(out io.Writer, name string, d Deployment) error {
	if err := r.errorIfInvalid(); err != nil {
		return err
	}
	var text strings.Builder
	for _, review := range r.reviews {
		if review.Template && !r.knowsConcurrent {
			return fmt.Errorf("%s: the capacity depends on concurrent, which a template lacks; set it once in the values, or name the manager's config.toml", r.Path)
		}
		total, entries := 0, 0
		for i := range review.Config.Runners {
			if runner := &review.Config.Runners[i]; runner.CanRun() && (name == "" || runner.Name == name) {
				total += d.explain(&text, runner, review.Config.Concurrent)
				entries++
			}
		}
		if all := review.Config.Concurrent * d.Replicas; entries > 1 && total > all {
			fmt.Fprintf(&text, "Together these entries could run %d jobs, but they share concurrent, which binds at %d.\n", total, all)
		}
	}
	if text.Len() == 0 {
		return errors.New(r.Path + ": no entry that takes jobs is named " + fmt.Sprintf("%q", name))
	}
	_, err := io.WriteString(out, strings.TrimRight(text.String(), "\n")+"\n")
	return err
}

// explain writes one entry's capacity, and returns how many jobs it can run in all.
func (d Deployment) explain(text *strings.Builder, runner *config.Runner, concurrent int) int {
	groups := groupsOf(runner, concurrent)
	fmt.Fprintf(text, "Runner %s, replicas: %d\n\n", oneLine(runner.Label()), d.Replicas)
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  CELL\tEXECUTOR\tJOBS PER CELL\tSET BY\tCELLS\tPER MANAGER\tIN ALL\tWARM MACHINES")
	for _, g := range groups {
		fmt.Fprintf(table, "  %s\t%s\t%d\t%s\t%d\t%d\t%d\t%d\n",
			g.name(), g.first.Executor, g.perManager.jobs, g.perManager.setting, g.count, g.totalJobs(1), g.totalJobs(d.Replicas), g.totalWarm(d.Replicas))
	}
	_ = table.Flush() // it writes to memory

	sum := func(of func(cellGroup, int) int, managers int) (total int) {
		for _, g := range groups {
			total += of(g, managers)
		}
		return total
	}
	most := func(managers int) jobLimit {
		cells := sum(cellGroup.totalJobs, managers)
		if cells == 0 {
			return jobLimit{0, "every cell is paused"}
		}
		source := "the cells' limits"
		if len(runner.Cells) == 0 {
			source = groups[0].perManager.setting
		}
		return lowest(jobLimit{concurrent * managers, "concurrent"}, jobLimit{runner.Limit * managers, "the runner's limit"}, jobLimit{cells, source})
	}
	one, all := most(1), most(d.Replicas)
	requests := runner.RequestConcurrency * d.Replicas
	fmt.Fprintf(text, "\n  Each manager:      %d jobs (its cells allow %d, and concurrent %d)\n", one.jobs, sum(cellGroup.totalJobs, 1), concurrent)
	fmt.Fprintf(text, "  In all:            %d jobs, bound by %s\n", all.jobs, all.setting)
	fmt.Fprintf(text, "  During a rollout:  up to %d jobs, while old and new managers overlap\n", most(2*d.Replicas).jobs)
	fmt.Fprintf(text, "  Warm machines:     up to %d\n", sum(cellGroup.totalWarm, d.Replicas))
	fmt.Fprintf(text, "  Share of requests: %s\n", d.share(requests))
	if slices.ContainsFunc(groups, func(g cellGroup) bool { return g.first.InCluster() }) {
		text.WriteString("  A ResourceQuota may bind sooner, and holds during a rollout too. `berth check --live` shows its room.\n")
	}
	text.WriteString("\n")
	return all.jobs
}

func (d Deployment) share(own int) string {
	if d.OtherRequests > 0 {
		return fmt.Sprintf("%d%% (%d open requests, beside %d of other managers)", 100*own/(own+d.OtherRequests), own, d.OtherRequests)
	}
	return fmt.Sprintf("%d open requests (request_concurrency × replicas), so %d/(%[1]d+N) beside N of other managers; give N with --other-requests", own, own)
}
