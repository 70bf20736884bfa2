package config

import (
	"slices"
)

// The executors.
const (
	ExecutorShell      = "shell"
	ExecutorKubernetes = "kubernetes"
	ExecutorDocker     = "docker"
	ExecutorAutoscaler = "docker-autoscaler"
	ExecutorMachine    = "docker+machine"
	ExecutorInstance   = "instance"
)

// Executors are the executors that Berth has.
var Executors = []string{ExecutorDocker, ExecutorAutoscaler, ExecutorMachine, ExecutorInstance, ExecutorKubernetes, ExecutorShell}

// executorTables names, for each of gitlab-runner's executors, the tables of a runner that it reads.
// Of two that fit a template, the earlier is taken.
var executorTables = []struct {
	name   string
	tables []string
}{
	{ExecutorKubernetes, []string{"kubernetes"}},
	{ExecutorMachine, []string{"docker", "machine"}},
	{ExecutorAutoscaler, []string{"docker", "autoscaler"}},
	{ExecutorInstance, []string{"instance", "autoscaler"}},
	{ExecutorDocker, []string{"docker"}},
	{"docker-windows", []string{"docker"}},
	{"custom", []string{"custom"}},
	{"parallels", []string{"parallels", "ssh"}},
	{"virtualbox", []string{"virtualbox", "ssh"}},
	{"ssh", []string{"ssh"}},
	{ExecutorShell, nil},
}

// UpstreamExecutors returns every value of executor that gitlab-runner takes.
func UpstreamExecutors() []string {
	names := make([]string, len(executorTables))
	for i, executor := range executorTables {
		names[i] = executor.name
	}
	return names
}

// CanRun reports whether Berth has the entry's executor, and a way to its machines, or has them for any of its cells.
func (r *Runner) CanRun() bool {
	if len(r.Cells) > 0 {
		return slices.ContainsFunc(r.resolvedCells, (*Runner).CanRun)
	}
	if !slices.Contains(Executors, r.Executor) {
		return false
	}
	if !r.mayRead("autoscaler") {
		return true
	}
	a := &r.Autoscaler
	hasProvider := a.Plugin == "" || a.Provider() != ""
	return hasProvider && a.Connector.usesSSH()
}

// HasMachines reports whether the entry's jobs run on a pool.
func (r *Runner) HasMachines() bool {
	return r.Executor == ExecutorAutoscaler || r.Executor == ExecutorMachine || r.Executor == ExecutorInstance
}

// InContainers reports whether the entry's jobs run in their images.
func (r *Runner) InContainers() bool {
	return r.Executor != ExecutorShell && r.Executor != ExecutorInstance
}

// mayRead reports whether the entry's executor reads that table, or it is a template that leaves the choice open.
func (r *Runner) mayRead(table string) bool {
	return r.Executor == "" || slices.Contains(Executors, r.Executor) && slices.Contains(r.tables(), table)
}

// isExecutorTable reports whether only some executors read the runner's table of that name.
func isExecutorTable(name string) bool {
	for _, executor := range executorTables {
		if slices.Contains(executor.tables, name) {
			return true
		}
	}
	return false
}

// tables returns the names of the tables that the entry's executor reads.
func (r *Runner) tables() []string {
	for _, executor := range executorTables {
		if executor.name == r.Executor {
			return executor.tables
		}
	}
	return nil
}

// guessExecutor returns the executor that a template's tables are meant for, or "".
func guessExecutor(entry *node) string {
	lacks := func(table string) bool { return entry.child(table) == nil }
	for _, executor := range executorTables {
		if executor.tables != nil && !slices.ContainsFunc(executor.tables, lacks) {
			return executor.name
		}
	}
	return ""
}

// checkExecutor validates executor, and reports the tables that it does not read. One that Berth lacks is only a warning here,
// since other entries may still run.
func (l *loader) checkExecutor(r *Runner, want completeness) {
	switch {
	case r.Executor == "" && want == complete:
		l.fail(&r.Executor, CodeMissing, "is required: %s", quoteChoices(Executors))
	case slices.Contains(Executors, r.Executor) || !slices.Contains(UpstreamExecutors(), r.Executor):
		l.oneOf(&r.Executor, Executors...)
	default:
		l.warn(&r.Executor, CodeUnsupportedExecutor, "Berth has no %q executor, so it takes no jobs for this entry; keep gitlab-runner for it, or use %s",
			r.Executor, quoteChoices(Executors))
	}
	if !slices.Contains(UpstreamExecutors(), r.Executor) {
		return
	}
	for _, table := range l.locations[r].node.children {
		key := Catalog().Find("runners").key(table.name)
		if key == nil || !isExecutorTable(key.Name) || slices.Contains(r.tables(), key.Name) {
			continue
		}
		l.report(location{key.Path, table, true}, warnUnlessZero(table), CodeNoEffect,
			"has no effect: this runner's executor is %q; remove the table, or change the executor", r.Executor)
	}
}

// warnUnlessZero returns the severity of a setting that has no effect. An empty one misleads nobody, so it is only a note.
func warnUnlessZero(n *node) Severity {
	if n.isZero() {
		return SeverityInfo
	}
	return SeverityWarning
}

// requireOwnExecutor turns the warnings about executors that Berth lacks into errors.
func (l *loader) requireOwnExecutor() {
	for i := range l.findings {
		if l.findings[i].Code == CodeUnsupportedExecutor {
			l.findings[i].Severity = SeverityError
		}
	}
}
