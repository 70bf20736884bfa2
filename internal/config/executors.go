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
	ExecutorSSH        = "ssh"
	ExecutorCustom     = "custom"
)

// executorTraits is what the rest of Berth needs to know of an executor, other than how to open it.
type executorTraits struct {
	name string
	// tables are those of a runner that it reads.
	tables []string
	// supported is false for one that only gitlab-runner has.
	supported bool
	// onHost means that jobs share a host, and do not run in their images.
	onHost bool
	// hasMachines means that jobs run on a pool.
	hasMachines bool
	// overSSH means that jobs run on the one host of [runners.ssh].
	overSSH bool
	// hasTerminal means that jobs can have a web terminal.
	hasTerminal bool
}

// allExecutors are gitlab-runner's. Of two whose tables fit a template, the earlier is taken.
var allExecutors = []executorTraits{
	{name: ExecutorKubernetes, tables: []string{"kubernetes"}, supported: true, hasTerminal: true},
	{name: ExecutorMachine, tables: []string{"docker", "machine"}, supported: true, hasMachines: true},
	{name: ExecutorAutoscaler, tables: []string{"docker", "autoscaler"}, supported: true, hasMachines: true},
	{name: ExecutorInstance, tables: []string{"instance", "autoscaler"}, supported: true, hasMachines: true, onHost: true},
	{name: ExecutorDocker, tables: []string{"docker"}, supported: true, hasTerminal: true},
	{name: "docker-windows", tables: []string{"docker"}},
	{name: ExecutorCustom, tables: []string{"custom"}, supported: true, onHost: true},
	{name: "parallels", tables: []string{"parallels", "ssh"}},
	{name: "virtualbox", tables: []string{"virtualbox", "ssh"}},
	{name: ExecutorSSH, tables: []string{"ssh"}, supported: true, onHost: true, overSSH: true},
	{name: ExecutorShell, supported: true, onHost: true, hasTerminal: true},
}

// Executors are the names of the executors that Berth has, in alphabetical order.
var Executors = supportedExecutors()

func supportedExecutors() (names []string) {
	for _, executor := range allExecutors {
		if executor.supported {
			names = append(names, executor.name)
		}
	}
	slices.Sort(names)
	return names
}

// traits returns those of the entry's executor. They are zero if it has none, or an unknown one.
func (r *Runner) traits() executorTraits {
	for _, executor := range allExecutors {
		if executor.name == r.Executor {
			return executor
		}
	}
	return executorTraits{}
}

// UpstreamExecutors returns every value of executor that gitlab-runner takes.
func UpstreamExecutors() []string {
	names := make([]string, len(allExecutors))
	for i, executor := range allExecutors {
		names[i] = executor.name
	}
	return names
}

// CanRun reports whether Berth has the entry's executor, and a way to its machines, or has them for any of its cells.
func (r *Runner) CanRun() bool {
	if len(r.Cells) > 0 {
		return slices.ContainsFunc(r.resolvedCells, (*Runner).CanRun)
	}
	if !r.traits().supported || r.OverSSH() && r.SSH.isEmpty() {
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
func (r *Runner) HasMachines() bool { return r.traits().hasMachines }

// OverSSH reports whether the entry's jobs run on the host of [runners.ssh].
func (r *Runner) OverSSH() bool { return r.traits().overSSH }

// InCluster reports whether the entry's jobs run as pods.
func (r *Runner) InCluster() bool { return r.Executor == ExecutorKubernetes }

// InContainers reports whether the entry's jobs run in their images.
func (r *Runner) InContainers() bool { return !r.traits().onHost }

// UsesDocker reports whether the entry's jobs run on a Docker daemon.
func (r *Runner) UsesDocker() bool {
	traits := r.traits()
	return traits.supported && slices.Contains(traits.tables, "docker")
}

// mayRead reports whether the entry's executor reads that table, or it is a template that leaves the choice open.
func (r *Runner) mayRead(table string) bool {
	return r.Executor == "" || r.traits().supported && slices.Contains(r.traits().tables, table)
}

// isExecutorTable reports whether only some executors read the runner's table of that name.
func isExecutorTable(name string) bool {
	for _, executor := range allExecutors {
		if slices.Contains(executor.tables, name) {
			return true
		}
	}
	return false
}

// guessExecutor returns the executor that a template's tables are meant for, or "".
func guessExecutor(entry *node) string {
	lacks := func(table string) bool { return entry.child(table) == nil }
	for _, executor := range allExecutors {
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
	case r.traits().supported || !slices.Contains(UpstreamExecutors(), r.Executor):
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
		if key == nil || !isExecutorTable(key.Name) || slices.Contains(r.traits().tables, key.Name) {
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
