package config

import (
	"reflect"
	"strings"
	"time"
)

// unreadKey is a key that no field reads.
type unreadKey struct {
	table string
	node  *node
	// runner is the entry that it is in, if any.
	runner *Runner
}

// classifyUnreadKeys reports each key that no field reads: as unknown, or as one of gitlab-runner's that Berth does not honour.
func (l *loader) classifyUnreadKeys() {
	for _, s := range l.unreadKeys {
		table := Catalog().Find(s.table)
		inheritedByCells := s.runner != nil && len(s.runner.Cells) > 0 && strings.HasPrefix(s.table, "runners.") && s.table != "runners.cells"
		switch {
		case inheritedByCells: // it is reported for the cells
		case s.table != pluginTable:
			l.classify(table, s.node, s.runner)
		case s.runner.Autoscaler.Provider() != "": // gitlab-runner hands the table to its plugin, so no key is unknown to it
			l.report(location{joinKey(s.table, s.node.name), s.node, true}, SeverityWarning, CodeUnsupported,
				"Berth's own provider does not read this, so it is ignored; %s", suggest(table, s.node, s.runner))
		}
	}
}

// classify reports on a key of table that Berth does not read, and on all that is in it.
func (l *loader) classify(table *Setting, n *node, runner *Runner) {
	key := table.key(n.name)
	if key == nil {
		if !l.hasPlaceholder(n.name) {
			l.report(location{joinKey(table.Path, n.name), n, true}, SeverityWarning, CodeUnknownKey, "unknown key, so it is ignored; %s", suggest(table, n, runner))
		}
		return
	}
	at := location{key.Path, n, true}
	// A table for another executor has one finding as a whole.
	executorTable, _, _ := strings.Cut(strings.TrimPrefix(key.Path, "runners."), ".")
	if key.Reason != "" && (runner == nil || !isExecutorTable(executorTable) || runner.mayRead(executorTable)) {
		l.reportUpstreamKey(key, at)
	}
	switch {
	case key.Type == reflect.TypeFor[FreeForm]() && n.kind == kindTable:
	case key.Table() != nil && key.Type.Kind() == reflect.Slice && n.isTableList():
		for _, item := range n.children {
			l.classifyAll(key, item, runner)
		}
	case key.Table() != nil && key.Type.Kind() != reflect.Slice && n.kind == kindTable:
		l.classifyAll(key, n, runner)
	default:
		l.decodeValue(reflect.New(key.Type).Elem(), at) // for its complaints about the type
	}
}

func (l *loader) classifyAll(table *Setting, n *node, runner *Runner) {
	for _, child := range n.children {
		l.classify(table, child, runner)
	}
}

// reportUpstreamKey reports a key of gitlab-runner that Berth does not honour. It skips the defaults that its `register` writes.
func (l *loader) reportUpstreamKey(key *Setting, at location) {
	switch {
	case key.Support == Obsolete:
		l.report(at, warnUnlessZero(at.node), CodeNoEffect, "has no effect: %s", key.Reason)
	case at.node.isZero() || sameValue(at.node.text, key.registered):
	case key.Support == Unnecessary:
		l.report(at, SeverityInfo, CodeUnnecessary, unnecessaryFormat, key.Reason)
	case key.Support == Unsupported:
		l.report(at, SeverityWarning, CodeUnsupported, unsupportedFormat, key.Reason)
	case key.Support == Restricting:
		l.report(at, SeverityError, CodeUnsupported, "this restricts jobs, but %s; remove it only if they may run without it", key.Reason)
	}
}

// Each of these takes the reason.
const (
	unnecessaryFormat = "unnecessary here: %s; it can be removed"
	unsupportedFormat = "unsupported, so it is ignored: %s; remove it if you can do without"
)

func sameValue(text, wanted string) bool {
	duration, errA := time.ParseDuration(text)
	wantedDuration, errB := time.ParseDuration(wanted)
	return wanted != "" && text == wanted || errA == nil && errB == nil && duration == wantedDuration
}
