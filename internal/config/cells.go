package config

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The values of cell_policy.
const (
	CellsOrdered = "ordered"
	CellsSpread  = "spread"
)

// MaxCells is the most cells that one runner may have, each numbered one counted.
const MaxCells = 1000

const cellVariable = "${CELL}"

// Cell is [[runners.cells]]: one cluster or pool of the runner. What it leaves out is the runner's.
type Cell struct {
	// Name names the cell in logs and metrics. It has letters, digits, dots, dashes and underscores. Required.
	Name string `toml:"name"`
	// Count makes that many cells, from `name-1` on, which share their jobs evenly. `${CELL}` in any string is each one's number.
	// Default: one cell, with the plain name and the number 1.
	Count int `toml:"count"`
	// Limit caps each manager's jobs in the cell, or in each numbered one. Default: only the runner's limits do.
	Limit int `toml:"limit"`
	// Paused lets the cell's jobs finish, gives it no more, and keeps nothing warm there. Default false.
	Paused bool `toml:"paused"`
	// Executor replaces the runner's.
	Executor string `toml:"executor"`
	// Environment replaces the runner's.
	Environment []string `toml:"environment"`
	// Cache overrides [runners.cache].
	Cache Overlay `toml:"cache"`
	// Custom overrides [runners.custom].
	Custom Overlay `toml:"custom"`
	// Docker overrides [runners.docker].
	Docker Overlay `toml:"docker"`
	// Autoscaler overrides [runners.autoscaler].
	Autoscaler Overlay `toml:"autoscaler"`
	// Instance overrides [runners.instance].
	Instance Overlay `toml:"instance"`
	// Machine overrides [runners.machine].
	Machine Overlay `toml:"machine"`
	// SSH overrides [runners.ssh].
	SSH Overlay `toml:"ssh"`
	// Kubernetes overrides [runners.kubernetes].
	Kubernetes Overlay `toml:"kubernetes"`
}

// Overlay is true where a cell has a table that overrides the runner's of the same name. Runner.ResolvedCells returns the merged result.
type Overlay bool

// CellID identifies the cell of a Runner that ResolvedCells returned. It is zero for a runner that has no cells.
type CellID struct {
	Name string
	// Group is the position of the cell's table, which numbered cells share.
	Group  int
	Paused bool
}

// ResolvedCells returns the entry as it applies in each cell. For an entry without cells it returns the entry itself.
func (r *Runner) ResolvedCells() []*Runner {
	if len(r.Cells) == 0 {
		return []*Runner{r}
	}
	return r.resolvedCells
}

// Title returns "runner/cell", or the runner's label if it has no cells.
func (r *Runner) Title() string {
	if r.Cell.Name == "" {
		return r.Label()
	}
	return strings.TrimPrefix(r.Label()+"/"+r.Cell.Name, "/")
}

var cellName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)

// resolveCells decodes and checks each cell as an entry of its own, so that every check of an entry applies to it.
func (l *loader) resolveCells(r *Runner, want completeness) {
	entry := l.locations[r].node
	lines := map[string]int{}
	for group := range r.Cells {
		c := &r.Cells[group]
		if !l.checkCell(c, MaxCells-len(r.resolvedCells)) {
			continue
		}
		table := l.locations[c].node
		table.markInCell()
		for number := 1; number <= max(c.Count, 1); number++ {
			id := CellID{Name: c.nameOf(number), Group: group, Paused: c.Paused}
			if first, taken := lines[id.Name]; taken {
				l.fail(&c.Name, CodeDuplicate, "line %d has a cell named %q too; give each a name of its own", first, id.Name)
				break
			}
			lines[id.Name] = table.line
			merged := cellEntry(entry, table, cmp.Or(c.Executor, r.Executor)).expanded(strconv.Itoa(number))
			r.resolvedCells = append(r.resolvedCells, l.decodeCell(r, id, merged, want))
		}
	}
	l.checkInherited(r)
}

func (c *Cell) nameOf(number int) string {
	if c.Count > 0 && !strings.Contains(c.Name, cellVariable) {
		return c.Name + "-" + strconv.Itoa(number)
	}
	return strings.ReplaceAll(c.Name, cellVariable, strconv.Itoa(number))
}

// checkCell reports whether the table is valid, and makes no more than room cells.
func (l *loader) checkCell(c *Cell, room int) bool {
	if !l.locations[c].set {
		return false
	}
	switch {
	case c.Name == "":
		l.fail(&c.Name, CodeMissing, "is required")
	case !cellName.MatchString(c.nameOf(max(c.Count, 1))):
		l.fail(&c.Name, CodeInvalidValue, "must be up to 63 letters, digits, dots, dashes and underscores")
	case c.Count < 1 && l.locations[&c.Count].set:
		l.fail(&c.Count, CodeInvalidValue, "must be at least 1; to stop using a cell, set paused = true")
	case max(c.Count, 1) > room:
		l.fail(&c.Count, CodeInvalidValue, "makes more than %d cells for this runner, which is the limit", MaxCells)
	default:
		return true
	}
	return false
}

// cellEntry merges a cell's table over its entry, and returns the result as a [[runners]] table.
func cellEntry(entry, cell *node, executor string) *node {
	reads := (&Runner{Executor: executor}).mayRead
	inherited := entry.without(func(key *node) bool {
		name := strings.ToLower(key.name)
		return name == "cells" || name == "cell_policy" || isExecutorTable(name) && !reads(name)
	})
	// What is unknown, or no table where one belongs, has been reported.
	own := cell.without(func(key *node) bool {
		known := Catalog().Find("runners.cells").key(key.name)
		return known == nil || known.Overlaid() != nil && key.kind != kindTable || slices.Contains([]string{"name", "count", "paused"}, known.Name)
	})
	return inherited.mergedWith(own, Catalog().Find("runners"))
}

func (l *loader) decodeCell(r *Runner, id CellID, merged *node, want completeness) *Runner {
	cell := &Runner{}
	l.decodeInto(cell, location{"runners", merged, true})
	cell.Cell = id
	cell.Name = r.Name
	cell.URL = r.URL
	cell.Token = r.Token
	cell.TLSCAFile = r.TLSCAFile
	cell.TLSCertFile = r.TLSCertFile
	cell.TLSKeyFile = r.TLSKeyFile
	cell.sharedCA = r.sharedCA
	cell.Executor = cmp.Or(cell.Executor, r.Executor) // a template's is assumed
	l.checkRunner(cell, want)
	return cell
}

// checkInherited reports the runner's executor tables that no cell reads.
func (l *loader) checkInherited(r *Runner) {
	for _, table := range l.locations[r].node.children {
		name := strings.ToLower(table.name)
		if isExecutorTable(name) && len(r.resolvedCells) > 0 && !slices.ContainsFunc(r.resolvedCells, func(cell *Runner) bool { return cell.mayRead(name) }) {
			l.report(location{"runners." + name, table, true}, warnUnlessZero(table), CodeNoEffect, "has no effect: no cell's executor reads it; remove the table")
		}
	}
}
