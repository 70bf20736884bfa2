package helmvalues

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/config"
)

// Finding is a value that the chart's schema rejects, which is an error, or that the chart's notes mention.
type Finding struct {
	// Path leads to the value. It has a shard's or a variable's name in place of its position.
	Path     []string
	Severity config.Severity
	Code     string
	// Message never holds a value.
	Message string
}

// Review returns what the chart would say of the values. templates/_notes.tpl does the same inside Helm.
func Review(values Values) []Finding {
	r := &reviewer{text: textOf(map[string]any(values)), scopes: []Values{values}}
	shards := values.Shards()
	if len(shards) > 0 {
		r.scopes = nil
	}
	for _, own := range shards {
		r.scopes = append(r.scopes, overlay(values, own))
	}
	r.all(values)
	for _, own := range shards {
		r.prefix = []string{"shards", own.Text("name")}
		r.scopes = []Values{values.ForShard(own)}
		if own != nil && own["name"] == nil {
			r.addError(nil, config.CodeMissing, "each shard needs a name")
		}
		r.all(own)
	}
	return r.findings
}

// reviewer walks the values, and collects findings.
type reviewer struct {
	// text is all of the values, whose own templates may read keys that the chart does not.
	text string
	// scopes are the whole values of each Deployment that the keys under review reach.
	scopes []Values
	// prefix leads to the shard under review.
	prefix   []string
	findings []Finding
}

func (r *reviewer) all(values Values) {
	r.table(nil, Root(), values, nil)
	for _, variable := range values.Variables() {
		own, isRegisters := registerVariables()[variable.Name]
		if isRegisters && !r.mentions(`\$\{?`+variable.Name+`\b`) {
			r.note([]string{variable.From, variable.Name}, slices.Concat(keyTable().VariableNotes, own))
		}
	}
}

func (r *reviewer) table(path []string, key *Key, values map[string]any, inherited []Note) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		inner := key.Keys[name]
		path := append(slices.Clone(path), name)
		switch {
		case inner == nil && key.Closed:
			r.addError(path, config.CodeUnknownKey, "the table takes only "+strings.Join(slices.Sorted(maps.Keys(key.Keys)), ", "))
		case inner == nil:
			r.value(path, &Key{Notes: []Note{keyTable().Unknown}}, values[name], nil)
		case name == "enabled":
			r.value(path, inner, values[name], nil)
		default:
			r.value(path, inner, values[name], inherited)
		}
	}
}

func (r *reviewer) value(path []string, key *Key, value any, inherited []Note) {
	if problem := key.wrongType(value); problem != "" {
		r.addError(path, config.CodeWrongType, problem)
		return
	}
	if problem := key.outOfRange(value); problem != "" {
		r.addError(path, config.CodeInvalidValue, problem)
		return
	}
	notes := slices.Concat(inherited, key.Notes)
	table, isTable := value.(map[string]any)
	reference := `\.Values\.` + regexp.QuoteMeta(strings.Join(path, "."))
	switch {
	case isTable && key.Keys != nil:
		r.table(path, key, table, notes)
	case len(notes) == 0, isBlank(value), reflect.DeepEqual(value, key.Default), r.mentions(reference + `[^.\w]`):
	case isTable && key.Type == "" && r.mentions(reference+`\.`):
		r.table(path, key, table, nil)
	default:
		r.note(path, notes)
	}
}

// mentions reports whether a pattern occurs anywhere in the values, as in a user's own template.
func (r *reviewer) mentions(pattern string) bool {
	return regexp.MustCompile(pattern).MatchString(r.text)
}

// note adds the first note that applies in the first scope, unless there is a scope in which none does.
func (r *reviewer) note(path []string, notes []Note) {
	var chosen *Note
	for _, scope := range r.scopes {
		index := slices.IndexFunc(notes, func(note Note) bool {
			return note.When == nil || slices.ContainsFunc(note.When, func(c Condition) bool { return c.holds(scope, r.prefix != nil) })
		})
		if index < 0 {
			return
		}
		chosen = cmp.Or(chosen, &notes[index])
	}
	finding := Finding{slices.Concat(r.prefix, path), config.SeverityWarning, chosen.Code, chosen.Message}
	if chosen.Code != CodeDifference {
		finding.Message = "ignored: " + finding.Message
	}
	if chosen.Code == CodeDifference || chosen.Code == config.CodeUnnecessary {
		finding.Severity = cmp.Or(chosen.Severity, config.SeverityInfo)
	}
	r.findings = append(r.findings, finding)
}

func (r *reviewer) addError(path []string, code, problem string) {
	r.findings = append(r.findings, Finding{slices.Concat(r.prefix, path), config.SeverityError, code, "the chart refuses it: " + problem})
}
