package helmvalues

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Values is a values file, as JSON would decode it.
type Values map[string]any

// Get follows a dotted path, and returns the chart's default for a value that is left out.
func (v Values) Get(path string) any {
	var value any = map[string]any(v)
	key, given := Root(), true
	for name := range strings.SplitSeq(path, ".") {
		table, _ := value.(map[string]any)
		value, given = table[name]
		key = key.Keys[name]
		if key == nil {
			key = &Key{}
		}
	}
	if !given {
		return key.Default
	}
	return value
}

// Text returns a string as it is, nothing for what is missing, and any other value as JSON.
func (v Values) Text(path string) string { return textOf(v.Get(path)) }

// IsSet reports whether a value is there, and is not empty, false or 0.
func (v Values) IsSet(path string) bool {
	value := v.Get(path)
	return !isBlank(value) && value != false && value != 0.0
}

func textOf(value any) string {
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

func isBlank(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

// Shards returns what each shard sets itself.
func (v Values) Shards() (shards []Values) {
	items, _ := v["shards"].([]any)
	for _, item := range items {
		own, _ := item.(map[string]any)
		shards = append(shards, own)
	}
	return shards
}

// ForShard merges a shard's own values over the release's. A shard inherits no token.
func (v Values) ForShard(own Values) Values {
	inherited := overlay(v, Values{
		"runnerToken":             nil,
		"runnerRegistrationToken": nil,
		"shards":                  nil,
		"runners":                 map[string]any{"secret": nil},
	})
	return overlay(inherited, own)
}

func overlay(under, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, under)
	for name, value := range over {
		if table, isTable := value.(map[string]any); isTable {
			old, _ := merged[name].(map[string]any)
			value = overlay(old, table)
		}
		merged[name] = value
	}
	return merged
}

// Variable is one that the values give a manager.
type Variable struct {
	// From is "envVars", "extraEnv" or "extraEnvFrom".
	From, Name, Value string
	// Indirect is true if only the cluster knows the value.
	Indirect bool
}

// Variables returns the managers' variables in the chart's order, in which the last of a name wins.
func (v Values) Variables() (variables []Variable) {
	items, _ := v["envVars"].([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		variables = append(variables, Variable{"envVars", textOf(fields["name"]), textOf(fields["value"]), fields["valueFrom"] != nil})
	}
	for _, from := range []string{"extraEnv", "extraEnvFrom"} {
		table, _ := v[from].(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(table)) {
			variables = append(variables, Variable{from, name, textOf(table[name]), from == "extraEnvFrom"})
		}
	}
	return variables
}

func (c Condition) holds(v Values, inShard bool) bool {
	for path, pattern := range c.Matches {
		if !regexp.MustCompile(pattern).MatchString(v.Text(path)) {
			return false
		}
	}
	for path, pattern := range c.Lacks {
		if regexp.MustCompile(pattern).MatchString(v.Text(path)) {
			return false
		}
	}
	return (inShard || !c.InShard) &&
		!slices.ContainsFunc(c.Set, func(path string) bool { return !v.IsSet(path) }) &&
		!slices.ContainsFunc(c.Unset, v.IsSet) &&
		!slices.ContainsFunc(c.IsFalse, func(path string) bool { return v.Get(path) != false })
}
