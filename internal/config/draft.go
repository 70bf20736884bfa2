package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Draft is a runner entry that `register` builds before writing it. It can hold keys that Berth does not know.
type Draft struct {
	entry *node
}

// NewDraft returns an empty entry.
func NewDraft() *Draft { return &Draft{&node{kind: kindTable}} }

// ReadTemplate starts a draft from the one entry of a registration template. The warnings name what else is in it.
func ReadTemplate(path string) (*Draft, Findings, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the template: %w", err)
	}
	file, err := newFile(path, data)
	if err != nil {
		return nil, nil, err
	}
	l := newLoader(ExamineOptions{Purpose: ForTemplate})
	l.checkTemplate(file.doc.root)
	warnings, err := l.findings.split()
	if err != nil {
		return nil, nil, err
	}
	return &Draft{file.Entries[0].node}, warnings, nil
}

// Get returns a key's value as text, or "" if it has none. The path is that of a Key.
func (d *Draft) Get(path string) string {
	at := d.entry
	for name := range strings.SplitSeq(path, ".") {
		at = at.child(name)
		if at == nil {
			return ""
		}
	}
	return at.text
}

// Set gives a key the values of a command line: a list takes them all, a map adds each "name:value"
// or JSON object to what it has, and any other key takes the last. Findings will name origin as their file.
func (d *Draft) Set(origin, path string, values ...string) error {
	keys := RunnerKeys()
	index := slices.IndexFunc(keys, func(key Key) bool { return key.Path == path })
	if index < 0 || len(values) == 0 {
		return fmt.Errorf("%s: cannot set runners.%s", origin, path)
	}
	return d.set(origin, keys[index], values...)
}

func (d *Draft) set(origin string, key Key, values ...string) error {
	target := d.entry
	for name := range strings.SplitSeq(key.Path, ".") {
		if target.kind != kindTable {
			return fileError(target.file, target.line, target.name, CodeWrongType, "must be a table")
		}
		parent := target
		target = parent.child(name)
		if target == nil {
			target = parent.add(&node{name: name, kind: kindTable, file: origin})
		}
	}
	for i, value := range values {
		if err := target.set(origin, key.Shape, value, i == 0); err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
	}
	return nil
}

func (n *node) set(origin string, shape Shape, value string, first bool) error {
	if !utf8.ValidString(value) {
		return errors.New("must be UTF-8 text")
	}
	switch shape {
	case ShapeList, ShapeIntegers:
		if first {
			*n = node{name: n.name, kind: kindList, file: origin}
		}
		if shape == ShapeIntegers {
			return n.add(&node{}).set(origin, ShapeInteger, value, true)
		}
		return n.add(&node{}).set(origin, ShapeString, value, true)
	case ShapeMap:
		return n.setPairs(origin, ShapeString, value)
	case ShapeCounts:
		return n.setPairs(origin, ShapeInteger, value)
	case ShapeSwitches:
		return n.setPairs(origin, ShapeBool, value)
	default:
		kind, text, err := parseScalar(shape, value)
		*n = node{name: n.name, kind: kind, text: text, file: origin}
		return err
	}
}

func (n *node) setPairs(origin string, shape Shape, text string) error {
	name, value, found := strings.Cut(text, ":")
	pairs := map[string]string{name: value}
	if strings.HasPrefix(text, "{") {
		clear(pairs)
		found = json.Unmarshal([]byte(text), &pairs) == nil
	}
	if !found {
		return errors.New(`must have the form "name:value"`)
	}
	if n.kind != kindTable {
		*n = node{name: n.name, kind: kindTable, file: origin}
	}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		n.children = slices.DeleteFunc(n.children, func(old *node) bool { return old.name == name })
		if err := n.add(&node{name: name}).set(origin, shape, pairs[name], true); err != nil {
			return err
		}
	}
	return nil
}

func parseScalar(shape Shape, value string) (kind, string, error) {
	switch shape {
	case ShapeBool:
		on, err := strconv.ParseBool(value)
		if err != nil {
			return "", "", errors.New("must be true or false")
		}
		return kindBool, strconv.FormatBool(on), nil
	case ShapeInteger:
		number, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return "", "", errors.New("must be a whole number")
		}
		return kindInteger, strconv.FormatInt(number, 10), nil
	case ShapeNumber:
		number, err := strconv.ParseFloat(value, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return "", "", errors.New("must be a number")
		}
		text := strconv.FormatFloat(number, 'f', -1, 64)
		if !strings.Contains(text, ".") {
			text += ".0" // or TOML takes it for an integer
		}
		return kindFloat, text, nil
	case ShapeTime:
		return kindTime, value, nil
	default:
		return kindString, value, nil
	}
}

// Check validates the draft for the config at path, and returns it with url, token and certificates resolved.
// Keys that Berth does not know are left to Parse, which sees them once they are in the file.
func (d *Draft) Check(path string) (Runner, error) {
	l, runner := newLoader(ExamineOptions{}), Runner{}
	l.decodeValue(reflect.ValueOf(&runner).Elem(), location{"runners", d.entry, true})
	l.checkConnection(&runner, filepath.Dir(path), complete)
	l.checkRunner(&runner, partial)
	l.requireOwnExecutor()
	_, err := l.findings.split()
	return runner, err
}

// Text returns a config file with the draft as its only entry.
func (d *Draft) Text() []byte { return []byte(d.render("runners")) }

// render writes the entry in gitlab-runner's layout, with the keys that identify it first.
func (d *Draft) render(header string) string {
	known := fieldNames(reflect.TypeFor[Runner]())
	rank := func(n *node) int {
		if index := indexFold(known, n.name); index >= 0 {
			return index
		}
		return len(known)
	}
	slices.SortStableFunc(d.entry.children, func(a, b *node) int { return rank(a) - rank(b) })
	var out strings.Builder
	fmt.Fprintf(&out, "[[%s]]\n", header)
	renderTable(&out, d.entry, header, "  ")
	return out.String()
}

func renderTable(out *strings.Builder, table *node, path, indent string) {
	for _, child := range table.children {
		if child.kind != kindTable && !child.isTableList() {
			fmt.Fprintf(out, "%s%s = %s\n", indent, quoteKey(child.name), renderValue(child))
		}
	}
	for _, child := range table.children {
		path := joinKey(path, child.name)
		if child.kind == kindTable {
			fmt.Fprintf(out, "%s[%s]\n", indent, path)
			renderTable(out, child, path, indent+"  ")
		} else if child.isTableList() {
			for _, item := range child.children {
				fmt.Fprintf(out, "%s[[%s]]\n", indent, path)
				renderTable(out, item, path, indent+"  ")
			}
		}
	}
}

func renderValue(n *node) string {
	parts := make([]string, len(n.children))
	for i, child := range n.children {
		parts[i] = renderValue(child)
		if n.kind == kindTable {
			parts[i] = quoteKey(child.name) + " = " + parts[i]
		}
	}
	switch n.kind {
	case kindTable:
		return "{" + strings.Join(parts, ", ") + "}"
	case kindList:
		return "[" + strings.Join(parts, ", ") + "]"
	case kindString:
		return quote(n.text)
	default:
		return n.text
	}
}
