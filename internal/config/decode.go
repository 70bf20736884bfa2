package config

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// location is where a field was set in the file. For one that was not set, it is where its table starts.
type location struct {
	key  string
	node *node
	set  bool
}

// loader fills the types from a document, then checks them, and collects every problem on the way.
type loader struct {
	// locations is keyed by a pointer to the field, so that a check names a field and never spells out its key.
	locations  map[any]location
	unreadKeys []unreadKey
	findings   Findings
	reported   map[Finding]bool
	// worstSeverity holds the highest severity that each value was reported with, apart from SeverityInfo.
	worstSeverity map[*node]Severity
	options       ExamineOptions
	// runner is the entry being decoded.
	runner *Runner
}

func newLoader(options ExamineOptions) *loader {
	if options.LookupEnv == nil {
		options.LookupEnv = os.LookupEnv
	}
	return &loader{locations: map[any]location{}, reported: map[Finding]bool{}, worstSeverity: map[*node]Severity{}, options: options}
}

func decode(root *node, options ExamineOptions) (*loader, *Config) {
	l, config := newLoader(options), &Config{}
	environment := l.options.LookupEnv
	l.options.LookupEnv = withSecretFiles(environment)
	l.applyVariables(root, environment)
	l.decodeInto(config, location{"", root, true})
	return l, config
}

func (l *loader) decodeInto(table any, at location) { l.decodeValue(reflect.ValueOf(table).Elem(), at) }

// report adds a finding, unless an equal one has been added.
func (l *loader) report(at location, severity Severity, code, format string, args ...any) {
	finding := Finding{
		File:     at.node.file,
		Line:     at.node.line,
		Key:      at.key,
		Severity: severity,
		Code:     code,
		Message:  fmt.Sprintf(format, args...),
		Excerpt:  excerpt(at),
	}
	if rest, below := strings.CutPrefix(at.key, "runners."); below && at.node.inCell && !strings.HasPrefix(rest, "cells") {
		finding.Key = "runners.cells." + rest
	}
	// Every cell that inherits a mistake finds it again.
	dedupKey := finding
	dedupKey.Excerpt = ""
	if !l.reported[dedupKey] {
		l.findings = append(l.findings, finding)
		l.reported[dedupKey] = true
	}
	if severity != SeverityInfo && l.worstSeverity[at.node] != SeverityError {
		l.worstSeverity[at.node] = severity
	}
}

func (l *loader) getenv(name string) string {
	value, _ := l.options.LookupEnv(name)
	return value
}

func (l *loader) hasPlaceholder(text string) bool {
	return l.options.Placeholder != "" && strings.Contains(text, l.options.Placeholder)
}

// isSet reports whether the file gives the field a value, even one that could not be read.
func (l *loader) isSet(field any) bool {
	at, located := l.locations[field]
	return at.set || !located
}

// decodeValue sets target. A value of the wrong type leaves it zero and without a location, so that later checks do not report it again.
func (l *loader) decodeValue(target reflect.Value, at location) {
	field := target.Addr().Interface()
	if l.hasPlaceholder(at.node.text) {
		delete(l.locations, field)
		return
	}
	l.locations[field] = at
	wanted := l.convert(target, at)
	if wanted == "" {
		return
	}
	delete(l.locations, field)
	problem := fmt.Sprintf("must be %s, not %s", wanted, at.node.kind)
	switch {
	case wanted == string(kindString) && at.node.kind != kindList && at.node.kind != kindTable:
		problem += "; put it in quotes"
	case at.node.kind == kindString && (wanted == string(kindBool) || wanted == string(kindInteger)):
		problem += "; leave out the quotes"
	case at.node.kind == kindString && target.Kind() != reflect.Slice && target.Kind() != reflect.Map:
		problem = "must be " + wanted
	}
	// gitlab-runner starts with a free-form table in the wrong shape, but no job may escape its node selector.
	if target.Kind() == reflect.Map && at.key != "runners.kubernetes.node_selector" {
		l.report(at, SeverityWarning, CodeWrongType, "%s; it is ignored", problem)
		return
	}
	l.report(at, SeverityError, CodeWrongType, "%s", problem)
}

// convert sets target, or returns what the value should have been.
func (l *loader) convert(target reflect.Value, at location) (wanted string) {
	n := at.node
	switch field := target.Addr().Interface().(type) {
	case *time.Time:
		return convertTime(field, n)
	case *Duration:
		if n.kind != kindInteger {
			duration, err := time.ParseDuration(n.text)
			if n.kind != kindString || err != nil {
				return `a duration with units, such as "90s" or "1h30m"`
			}
			*field = Duration(duration)
			return ""
		}
	case *Overlay:
		*field = n.kind == kindTable
		if !*field {
			return "a table, headed [" + at.key + "]"
		}
		return ""
	case *StringList:
		if n.kind == kindString {
			at.node = &node{kind: kindList, children: []*node{n}}
		}
	case *Runner:
		l.runner = field
		defer func() { l.runner = nil }()
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return l.convert(target.Elem(), at)
	case reflect.Struct:
		return l.convertStruct(target, at)
	case reflect.Map:
		return l.convertMap(target, at)
	case reflect.Slice:
		return l.convertList(target, at)
	default:
		return convertScalar(target, n)
	}
}

func convertScalar(target reflect.Value, n *node) (wanted string) {
	switch {
	case target.Kind() == reflect.String:
		if n.kind != kindString {
			return string(kindString)
		}
		target.SetString(n.text)
	case target.Kind() == reflect.Bool:
		if n.kind != kindBool {
			return string(kindBool)
		}
		target.SetBool(n.text == "true")
	case target.Kind() == reflect.Float64:
		if n.kind != kindFloat && n.kind != kindInteger {
			return "a number"
		}
		number, _ := strconv.ParseFloat(strings.ReplaceAll(n.text, "_", ""), 64) // the parser has checked its form
		target.SetFloat(number)
	default:
		number, err := strconv.ParseInt(n.text, 0, target.Type().Bits())
		if n.kind != kindInteger || err != nil {
			return string(kindInteger)
		}
		target.SetInt(number)
	}
	return ""
}

func convertTime(target *time.Time, n *node) (wanted string) {
	var parsed struct{ Time time.Time }
	if n.kind == kindTime && toml.Unmarshal([]byte("Time = "+n.text), &parsed) == nil {
		*target = parsed.Time
		return ""
	}
	if n.kind == kindString && target.UnmarshalText([]byte(n.text)) == nil {
		return ""
	}
	return "a date and time, such as 2030-01-31T12:00:00Z"
}

func (l *loader) convertList(target reflect.Value, at location) (wanted string) {
	if at.node.kind != kindList {
		if target.Type().Elem().Kind() == reflect.Struct {
			return "a list of tables, each headed [[" + at.key + "]]"
		}
		return `a list, such as ["a", "b"]`
	}
	items := at.node.children
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		l.decodeValue(target.Index(i), location{at.key, item, true})
	}
	return ""
}

func (l *loader) convertMap(target reflect.Value, at location) (wanted string) {
	if at.node.kind != kindTable {
		return "a table, headed [" + at.key + "]"
	}
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	for _, entry := range at.node.children {
		value := reflect.New(target.Type().Elem()).Elem()
		entryAt := location{joinKey(at.key, entry.name), entry, true}
		if entry.kind == kindTable {
			l.report(entryAt, SeverityError, CodeWrongType, `must not be a table; a name with dots needs quotes, as in "example.com/name"`)
			continue
		}
		l.decodeValue(value, entryAt)
		target.SetMapIndex(reflect.ValueOf(entry.name), value)
	}
	return ""
}

func (l *loader) convertStruct(target reflect.Value, at location) (wanted string) {
	if at.node.kind != kindTable {
		return "a table, headed [" + at.key + "]"
	}
	l.markUnset(target, at)
	names := fieldNames(target.Type())
	for _, child := range at.node.children {
		index := indexFold(names, child.name)
		if index < 0 {
			l.unreadKeys = append(l.unreadKeys, unreadKey{at.key, child, l.runner})
			continue
		}
		childAt := location{joinKey(at.key, names[index]), child, true}
		// Tables that differ only in letter case add up; of other values, one has to win.
		if winner := at.node.child(names[index]); winner != child && (child.kind != kindTable || winner.kind != kindTable) {
			l.report(childAt, SeverityWarning, CodeDuplicate, "ignored: line %d sets the same key in other letter case", winner.line)
			continue
		}
		l.decodeValue(target.Field(index), childAt)
	}
	return ""
}

// markUnset gives every field below target a location, so that a missing key can be reported by name.
func (l *loader) markUnset(target reflect.Value, at location) {
	for index, name := range fieldNames(target.Type()) {
		field := target.Field(index)
		fieldAt := location{joinKey(at.key, name), at.node, false}
		if !l.locations[field.Addr().Interface()].set {
			l.locations[field.Addr().Interface()] = fieldAt
		}
		if isTable(field.Type()) {
			l.markUnset(field, fieldAt)
		}
	}
}

func isTable(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]()
}

// fieldNames returns the key of each field of a table's type. Fields that have none must come last.
func fieldNames(table reflect.Type) []string {
	names := make([]string, 0, table.NumField())
	for i := range cap(names) {
		if name := table.Field(i).Tag.Get("toml"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func indexFold(names []string, name string) int {
	return slices.IndexFunc(names, func(candidate string) bool { return strings.EqualFold(candidate, name) })
}
