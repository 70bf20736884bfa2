package config

import (
	"slices"
	"strings"
)

// mergedWith returns a copy of a table with another's values over it: tables merge, and all else is replaced.
// Letter case counts only in a free-form table, for which setting is nil or has no keys.
func (n *node) mergedWith(over *node, setting *Setting) *node {
	merged := *over
	merged.children = slices.Clone(n.children)
	fixed := setting != nil && len(setting.Keys) > 0
	for _, child := range over.children {
		var key *Setting
		if fixed {
			key = setting.key(child.name)
		}
		at := slices.IndexFunc(merged.children, func(old *node) bool {
			return old.name == child.name || fixed && strings.EqualFold(old.name, child.name)
		})
		switch {
		case at < 0:
			merged.add(child)
		case child.kind == kindTable && merged.children[at].kind == kindTable:
			merged.children[at] = merged.children[at].mergedWith(child, key)
		default:
			merged.children[at] = child
		}
	}
	return &merged
}

func (n *node) without(unwanted func(*node) bool) *node {
	rest := *n
	rest.children = slices.DeleteFunc(slices.Clone(n.children), unwanted)
	return &rest
}

// expanded returns n with ${CELL} replaced by the cell's number. Nodes without it are shared, not copied.
func (n *node) expanded(number string) *node {
	if !n.contains(func(n *node) bool {
		return strings.Contains(n.text, cellVariable) || strings.Contains(n.name, cellVariable)
	}) {
		return n
	}
	copied := *n
	copied.name = strings.ReplaceAll(n.name, cellVariable, number)
	copied.text = strings.ReplaceAll(n.text, cellVariable, number)
	copied.children = make([]*node, len(n.children))
	for i, child := range n.children {
		copied.children[i] = child.expanded(number)
	}
	return &copied
}

func (n *node) markInCell() {
	n.inCell = true
	for _, child := range n.children {
		child.markInCell()
	}
}
