package config

import (
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
)

// LogFormats are the values of log_format.
var LogFormats = []string{"runner", "text", "json"}

// ParseLogLevel reads a log_level, under any of the names that gitlab-runner takes. Empty means "info".
func ParseLogLevel(name string) (level slog.Level, ok bool) {
	switch strings.ToLower(name) {
	case "trace", "debug":
		return slog.LevelDebug, true
	case "", "info":
		return slog.LevelInfo, true
	case "warn", "warning":
		return slog.LevelWarn, true
	case "error", "fatal", "panic":
		return slog.LevelError, true
	}
	return 0, false
}

// fail reports an error at a field, given by pointer, unless decoding has already reported one.
func (l *loader) fail(field any, code, format string, args ...any) {
	if at, ok := l.locations[field]; ok {
		l.report(at, SeverityError, code, format, args...)
	}
}

func (l *loader) warn(field any, code, format string, args ...any) {
	if at, ok := l.locations[field]; ok {
		l.report(at, SeverityWarning, code, format, args...)
	}
}

// entries returns the locations of a map's entries.
func (l *loader) entries(field any) []location {
	at := l.locations[field]
	if !at.set {
		return nil
	}
	entries := make([]location, len(at.node.children))
	for i, entry := range at.node.children {
		entries[i] = location{joinKey(at.key, entry.name), entry, true}
	}
	return entries
}

// oneOf allows a field to be empty or one of the choices. It quotes the value, so it is not for secrets.
func (l *loader) oneOf(field *string, choices ...string) {
	if *field != "" && !slices.Contains(choices, *field) {
		l.fail(field, CodeInvalidValue, "must be %s, not %.40q", quoteChoices(choices), *field)
	}
}

func quoteChoices(choices []string) string {
	last := len(choices) - 1
	return fmt.Sprintf(`"%s" or "%s"`, strings.Join(choices[:last], `", "`), choices[last])
}

func notNegative[T ~int | ~int64](l *loader, fields ...*T) {
	for _, field := range fields {
		if *field < 0 {
			l.fail(field, CodeInvalidValue, "must not be negative")
		}
	}
}

// checkConfig checks all of a decoded file that is kept in folder.
func (l *loader) checkConfig(c *Config, folder string, want completeness) {
	notNegative(l, &c.Concurrent, &c.CheckInterval)
	if want == complete && c.Concurrent == 0 && l.locations[&c.Concurrent].set {
		l.fail(&c.Concurrent, CodeInvalidValue, "must be at least 1, or no job could run")
	}
	if _, ok := ParseLogLevel(c.LogLevel); !ok {
		l.oneOf(&c.LogLevel, "debug", "info", "warn", "error")
	}
	l.oneOf(&c.LogFormat, LogFormats...)
	if c.ListenAddress != "" && !isHostPort(WithDefaultPort(c.ListenAddress)) {
		l.fail(&c.ListenAddress, CodeInvalidValue, `must be "host:port" or ":port", such as ":9252"`)
	}
	if want == complete && len(c.Runners) == 0 {
		l.warn(&c.Runners, CodeMissing, "there is no [[runners]] entry, so no job will run; add one with `berth register`")
	}
	l.checkLabels(&c.Labels)
	lines := map[[2]string]int{}
	for i := range c.Runners {
		r := &c.Runners[i]
		l.checkConnection(r, folder, want)
		l.checkEntry(r, want)
		l.mergeLabels(r, c.Labels)
		for _, cell := range r.ResolvedCells() {
			if want == complete && cell.InCluster() && c.AgentImage == "" && l.getenv(AgentImageVariable) == "" {
				l.reportMissingVariable(location{key: "agent_image", node: l.locations[&cell.Executor].node},
					"the kubernetes executor needs Berth's image: set agent_image at the top of the file, or the variable %s", AgentImageVariable)
			}
		}
		if base, err := gitlab.BaseURL(r.URL); err == nil && r.Token != "" {
			identity := [2]string{base, r.Token}
			if first, seen := lines[identity]; seen {
				l.warn(&r.Token, CodeDuplicate, "the same as on line %d, so either entry may get any of that runner's jobs", first)
			}
			lines[identity] = l.locations[&r.Token].node.line
		}
	}
	l.checkSessionServer(c)
	l.classifyUnreadKeys()
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, "/ ") {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}

func (l *loader) checkEntry(r *Runner, want completeness) {
	l.oneOf(&r.CellPolicy, CellsOrdered, CellsSpread)
	if len(r.Cells) > 0 {
		notNegative(l, &r.Limit)
		l.resolveCells(r, want)
		return
	}
	if r.CellPolicy != "" {
		l.warn(&r.CellPolicy, CodeNoEffect, "has no effect without [[runners.cells]]")
	}
	if r.StepRunnerImage != "" && r.CanRun() && !r.InContainers() {
		l.warn(&r.StepRunnerImage, CodeNoEffect, "has no effect without containers; for `run:` steps, install step-runner on the PATH of the jobs' host")
	}
	l.checkRunner(r, want)
}

// checkRunner checks how an entry or a cell runs its jobs.
func (l *loader) checkRunner(r *Runner, want completeness) {
	l.checkExecutor(r, want)
	l.checkShell(r)
	notNegative(l, &r.Limit, &r.RequestConcurrency, &r.OutputLimit)
	notNegative(l, &r.PrepareTimeout, &r.GetSourcesTimeout)
	l.checkEnvironment(&r.Environment)
	l.checkFeatureFlags(r)
	l.checkCache(&r.Cache, want)
	l.checkMonitoring(&r.Monitoring)
	l.checkCustom(r, want)
	tableWant := want
	if r.Executor == "" { // that has its own finding
		tableWant = partial
	}
	if r.mayRead("docker") {
		l.checkDocker(&r.Docker)
	}
	if r.mayRead("autoscaler") {
		l.checkAutoscaler(&r.Autoscaler, tableWant)
	}
	if r.mayRead("machine") {
		l.checkMachine(&r.Machine, tableWant)
	}
	if r.mayRead("ssh") {
		l.checkSSH(r, tableWant)
	}
	if r.mayRead("kubernetes") {
		l.checkKubernetes(&r.Kubernetes, want)
	}
}

// HasWindowsShell reports whether the entry's jobs are written for a shell that Berth does not run.
func (r *Runner) HasWindowsShell() bool {
	return r.Shell == "powershell" || r.Shell == "cmd"
}

// checkShell validates shell. For `run`, a Windows shell is only a warning, since the file's other entries can run.
func (l *loader) checkShell(r *Runner) {
	const problem = `Berth does not run %s, so every job of this entry fails; write "bash", "sh" or "pwsh", or keep gitlab-runner for it`
	switch {
	case !r.CanRun() && r.Executor != "":
	case !r.HasWindowsShell():
		l.oneOf(&r.Shell, "bash", "sh", "pwsh")
	case l.options.Purpose == ForRun:
		l.warn(&r.Shell, CodeUnsupported, problem, r.Shell)
	default:
		l.fail(&r.Shell, CodeUnsupported, problem, r.Shell)
	}
}

// checkEnvironment validates "NAME=value" entries, and drops the empty ones that templating leaves behind.
func (l *loader) checkEnvironment(environment *[]string) {
	for i, entry := range *environment {
		if name, _, found := strings.Cut(entry, "="); entry != "" && (!found || name == "") {
			l.fail(&(*environment)[i], CodeInvalidValue, `entry %d must have the form "NAME=value"`, i+1)
		}
	}
	*environment = slices.DeleteFunc(*environment, isEmpty)
}
