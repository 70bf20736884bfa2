package helmvalues

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

// schema is as much of JSON Schema as the chart uses.
type schema struct {
	Draft         string             `json:"$schema,omitempty"`
	Comment       string             `json:"$comment,omitempty"`
	Ref           string             `json:"$ref,omitempty"`
	Type          []string           `json:"type,omitempty"`
	Enum          []*string          `json:"enum,omitempty"`
	Pattern       string             `json:"pattern,omitempty"`
	Minimum       *float64           `json:"minimum,omitempty"`
	Maximum       *float64           `json:"maximum,omitempty"`
	MaxItems      *int               `json:"maxItems,omitempty"`
	MaxProperties *int               `json:"maxProperties,omitempty"`
	Items         *schema            `json:"items,omitempty"`
	AllOf         []*schema          `json:"allOf,omitempty"`
	Required      []string           `json:"required,omitempty"`
	Properties    map[string]*schema `json:"properties,omitempty"`
	Additional    *bool              `json:"additionalProperties,omitempty"`
}

const generated = "Generated from internal/helmvalues by `go generate ./...`."

// ChartFiles returns the chart's generated files, by their paths in it.
func ChartFiles() (map[string][]byte, error) {
	root := Root().schema()
	root.Draft = "http://json-schema.org/draft-07/schema#"
	root.Comment = generated
	root.Properties["shards"].Items = &schema{AllOf: []*schema{
		{Ref: "#"}, {
			Type:       []string{"object"},
			Required:   []string{"name"},
			Properties: map[string]*schema{"name": {Type: []string{"string"}}},
		},
	}}
	schemaText, errSchema := json.MarshalIndent(root, "", "  ")
	variables, errVariables := json.MarshalIndent(registerVariables(), "", "  ")
	return map[string][]byte{
		"values.schema.json":   append(schemaText, '\n'),
		"files/keys.yaml":      append([]byte("# "+generated+"\n"), source...),
		"files/variables.json": append(variables, '\n'),
	}, errors.Join(errSchema, errVariables)
}

func (k *Key) types() []string {
	return slices.DeleteFunc([]string{k.Type, k.Or}, func(name string) bool { return name == "" })
}

func (k *Key) schema() *schema {
	s := &schema{Type: k.types(), Pattern: k.Pattern, Minimum: k.Minimum, Maximum: k.Maximum, Properties: map[string]*schema{}}
	switch k.Type {
	case "":
		return s
	case "object":
		s.Type = append(s.Type, "array")
		s.MaxItems = new(0)
	case "array":
		s.Type = append(s.Type, "object")
		s.MaxProperties = new(0)
	}
	s.Type = append(s.Type, "null")
	if k.Items != "" {
		s.Items = &schema{Type: []string{k.Items}}
	}
	if k.Enum != nil {
		for _, choice := range k.Enum {
			s.Enum = append(s.Enum, &choice)
		}
		s.Enum = append(s.Enum, new(""), nil)
	}
	if k.Closed {
		s.Additional = new(false)
	}
	for name, key := range k.Keys {
		s.Properties[name] = key.schema()
	}
	return s
}

var typeNames = map[string]string{
	"object":  "a table",
	"array":   "a list",
	"string":  "a string",
	"integer": "a whole number",
	"boolean": "true or false",
}

func typeOf(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case float64:
		if value == math.Trunc(value) {
			return "integer"
		}
	}
	return ""
}

// wrongType returns what the schema requires in place of the value, or "" if its type is right.
// A JSON Schema library could do this too, but would compile its own schemas at each start of the program.
func (k *Key) wrongType(value any) string {
	isCollection := func(name string) bool { return name == "object" || name == "array" }
	switch found := typeOf(value); {
	case k.Type == "", value == nil, isCollection(k.Type) && isCollection(found) && isBlank(value):
	case !slices.Contains(k.types(), found):
		return "must be " + strings.TrimSuffix(typeNames[k.Type]+" or "+typeNames[k.Or], " or ")
	case found == "array" && k.Items != "" && slices.ContainsFunc(value.([]any), func(item any) bool { return typeOf(item) != k.Items }):
		return "each item must be " + typeNames[k.Items]
	}
	return ""
}

// outOfRange returns which enum, pattern or bound the value violates, or "".
func (k *Key) outOfRange(value any) string {
	text, isText := value.(string)
	number, isNumber := value.(float64)
	switch {
	case k.Enum != nil && text != "" && !slices.Contains(k.Enum, text):
		return "must be one of " + strings.Join(k.Enum, ", ")
	case k.Pattern != "" && isText && !regexp.MustCompile(k.Pattern).MatchString(text):
		return "must match " + k.Pattern
	case k.Minimum != nil && isNumber && number < *k.Minimum:
		return fmt.Sprintf("must be at least %.0f", *k.Minimum)
	case k.Maximum != nil && isNumber && number > *k.Maximum:
		return fmt.Sprintf("must be at most %.0f", *k.Maximum)
	}
	return ""
}
