package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// kind is a TOML type, named as messages name it.
type kind string

const (
	kindString  kind = "a string"
	kindInteger kind = "an integer"
	kindFloat   kind = "a float"
	kindBool    kind = "true or false"
	kindTime    kind = "a date and time"
	kindList    kind = "a list"
	kindTable   kind = "a table"
)

// node is a TOML value that knows where it came from.
type node struct {
	// name is its key as written. The items of a list have none.
	name string
	kind kind
	// text is a string's contents, or another scalar as written.
	text string
	// children are a table's values or a list's items, in order.
	children []*node
	file     string
	line     int
	// header is the line that made a table or a list of them, if a header did.
	header string
	// inCell is true for what is written under [[runners.cells]].
	inCell bool
}

// child returns a table's value by its name in any letter case, or nil. An exact match wins.
func (n *node) child(name string) *node {
	var found *node
	for _, child := range n.children {
		if child.name == name {
			return child
		}
		if strings.EqualFold(child.name, name) {
			found = child
		}
	}
	return found
}

func (n *node) add(child *node) *node {
	n.children = append(n.children, child)
	return child
}

// isZero reports whether nothing in n differs from leaving it out.
func (n *node) isZero() bool {
	switch n.kind {
	case kindTable, kindList:
		return !slices.ContainsFunc(n.children, func(child *node) bool { return !child.isZero() })
	case kindString:
		return n.text == ""
	case kindBool:
		return n.text == "false"
	default:
		number, err := strconv.ParseFloat(n.text, 64)
		return err == nil && number == 0
	}
}

// isTableList reports whether n can be written with [[headers]].
func (n *node) isTableList() bool {
	return n.kind == kindList && len(n.children) > 0 &&
		!slices.ContainsFunc(n.children, func(item *node) bool { return item.kind != kindTable })
}

// joinKey extends a dotted path.
func joinKey(table, name string) string {
	if table == "" {
		return quoteKey(name)
	}
	return table + "." + quoteKey(name)
}

func quoteKey(name string) string {
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if name != "" && strings.Trim(name, bare) == "" {
		return name
	}
	return quote(name)
}

var escapes = map[rune]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// quote writes a TOML string. Go's own quoting has escapes that TOML lacks.
func quote(text string) string {
	var quoted strings.Builder
	quoted.WriteByte('"')
	for _, r := range text {
		switch {
		case escapes[r] != "":
			quoted.WriteString(escapes[r])
		case r < ' ' || r == 0x7f:
			fmt.Fprintf(&quoted, `\u%04X`, r)
		default:
			quoted.WriteRune(r)
		}
	}
	quoted.WriteByte('"')
	return quoted.String()
}
