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

// Deployment is how a config is run.
type Deployment struct {
	Replicas int
	// OtherRequests is the request_concurrency of all other managers on the same token, added up.
	OtherRequests int
}

// ceiling is a number of jobs, and the setting that it comes from. Zero is none.
type ceiling struct {
	jobs    int
	setting string
}

// lowest returns the first of those that bind.
func lowest(ceilings ...ceiling) ceiling {
	ceilings = slices.DeleteFunc(ceilings, func(c ceiling) bool { return c.jobs <= 0 })
	return slices.MinFunc(ceilings, func(a, b ceiling) int { return a.jobs - b.jobs })
}

// cellGroup is one table of cells, for each of them.
type cellGroup struct {
	first *config.Runner
	count int
	// each holds for one manager. shared is the slots of a pool whose machines all managers use, or 0.
	each   ceiling
	shared int
	warm   int
}

func groupsOf(runner *config.Runner, concurrent int) (groups []cellGroup) {
	for _, place := range runner.Places() {
		if last := len(groups) - 1; last >= 0 && groups[last].first.Cell.Group == place.Cell.Group {
			groups[last].count++
			continue
		}
		g := cellGroup{first: place, count: 1}
		machines := ceiling{}
		if place.HasMachines() {
			limits := vm.LimitsOf(place)
			for _, policy := range place.PoolPolicies() {
				g.warm = max(g.warm, limits.MachinesFor(policy.IdleCount))
			}
			if place.Executor != config.ExecutorMachine {
				g.shared = limits.MaxMachines * limits.Capacity
				machines = ceiling{g.shared, "max_instances"}
			}
		}
		g.each = lowest(ceiling{place.Limit, "limit"}, machines, ceiling{concurrent, "concurrent"})
		if place.Cell.Paused || !place.CanRun() {
			g.each = ceiling{0, "paused"}
			g.shared = 0
		}
		groups = append(groups, g)
	}
	return groups
}

// inAll is the jobs of the whole group, under that many managers.
func (g cellGroup) inAll(managers int) int {
	return g.count * min(g.each.jobs*managers, cmp.Or(g.shared, g.each.jobs*managers))
}

// warmInAll counts a shared pool's machines once.
func (g cellGroup) warmInAll(managers int) int {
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
	if err := r.usable(); err != nil {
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

// explain returns the entry's jobs in all.
func (d Deployment) explain(text *strings.Builder, runner *config.Runner, concurrent int) int {
	groups := groupsOf(runner, concurrent)
	fmt.Fprintf(text, "Runner %s, replicas: %d\n\n", oneLine(runner.Label()), d.Replicas)
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  CELL\tEXECUTOR\tJOBS PER CELL\tSET BY\tCELLS\tPER MANAGER\tIN ALL\tWARM MACHINES")
	for _, g := range groups {
		fmt.Fprintf(table, "  %s\t%s\t%d\t%s\t%d\t%d\t%d\t%d\n",
			g.name(), g.first.Executor, g.each.jobs, g.each.setting, g.count, g.inAll(1), g.inAll(d.Replicas), g.warmInAll(d.Replicas))
	}
	_ = table.Flush() // it writes to memory

	sum := func(of func(cellGroup, int) int, managers int) (total int) {
		for _, g := range groups {
			total += of(g, managers)
		}
		return total
	}
	most := func(managers int) ceiling {
		cells := sum(cellGroup.inAll, managers)
		if cells == 0 {
			return ceiling{0, "every cell is paused"}
		}
		source := "the cells' limits"
		if len(runner.Cells) == 0 {
			source = groups[0].each.setting
		}
		return lowest(ceiling{concurrent * managers, "concurrent"}, ceiling{runner.Limit * managers, "the runner's limit"}, ceiling{cells, source})
	}
	one, all := most(1), most(d.Replicas)
	requests := runner.RequestConcurrency * d.Replicas
	fmt.Fprintf(text, "\n  Each manager:      %d jobs (its cells allow %d, and concurrent %d)\n", one.jobs, sum(cellGroup.inAll, 1), concurrent)
	fmt.Fprintf(text, "  In all:            %d jobs, bound by %s\n", all.jobs, all.setting)
	fmt.Fprintf(text, "  During a rollout:  up to %d jobs, while old and new managers overlap\n", most(2*d.Replicas).jobs)
	fmt.Fprintf(text, "  Warm machines:     up to %d\n", sum(cellGroup.warmInAll, d.Replicas))
	fmt.Fprintf(text, "  Share of requests: %s\n", d.share(requests))
	if slices.ContainsFunc(groups, func(g cellGroup) bool { return g.first.Executor == config.ExecutorKubernetes }) {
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
