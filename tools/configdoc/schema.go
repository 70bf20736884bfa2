package main

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/tools/internal/meaning"
)

// schema is the part of JSON Schema that a config needs. Draft 7 is the newest that TOML editors all know.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        string             `json:"type,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	AllOf       []*schema          `json:"allOf,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	// Others is a *schema, or false.
	Others      any                `json:"additionalProperties,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
}

type schemaWriter struct {
	meanings    meaning.Index
	definitions map[string]*schema
}

func renderSchema(meanings meaning.Index) (string, error) {
	w := schemaWriter{meanings, map[string]*schema{}}
	root := w.table(config.Catalog())
	root.Dialect = "http://json-schema.org/draft-07/schema#"
	root.Title = "Berth's config.toml"
	root.Definitions = w.definitions
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(root)
	return text.String(), err
}

func (w schemaWriter) table(table *config.Setting) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, Others: false}
	for _, key := range table.Keys {
		value := w.key(key)
		// Berth takes any letter case. Lower case is the other one that people write.
		s.Properties[key.Name] = value
		s.Properties[strings.ToLower(key.Name)] = value
	}
	return s
}

func (w schemaWriter) key(key *config.Setting) *schema {
	s := w.value(key, key.Type)
	s.Description = w.meanings.Of(key)
	switch key.Path {
	case "runners.executor", "runners.cells.executor":
		s.Enum = config.UpstreamExecutors()
	case "runners.feature_flags":
		s.Properties = map[string]*schema{}
		s.Others = false
		for _, group := range config.FlagGroups {
			for _, name := range group.Names() {
				s.Properties[name] = &schema{Type: "boolean", Description: meaning.Capitalized(supportLabel(group)) + ": " + group.Reason + "."}
			}
		}
	}
	return s
}

func (w schemaWriter) value(key *config.Setting, t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[config.Overlay]():
		return w.value(key.Overlaid(), key.Overlaid().Type)
	case reflect.TypeFor[config.Duration]():
		return &schema{AnyOf: []*schema{{Type: "string", Pattern: `^[+-]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$`}, {Type: "integer"}}}
	case reflect.TypeFor[time.Time]():
		return &schema{Type: "string"}
	case reflect.TypeFor[config.StringList]():
		return &schema{AnyOf: []*schema{{Type: "string"}, {Type: "array", Items: &schema{Type: "string"}}}}
	case reflect.TypeFor[config.FreeForm]():
		return &schema{Type: "object"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return w.value(key, t.Elem())
	case reflect.Slice:
		return &schema{Type: "array", Items: w.value(key, t.Elem())}
	case reflect.Map:
		return &schema{Type: "object", Others: w.value(key, t.Elem())}
	case reflect.Struct:
		if key.Support != config.Honoured {
			return w.table(key)
		}
		w.definitions[t.Name()] = w.table(key)
		if t == reflect.TypeFor[config.PluginConfig]() {
			w.definitions[t.Name()].Others = true // another plugin has keys of its own
		}
		// Draft 7 ignores a description that stands beside $ref.
		return &schema{AllOf: []*schema{{Ref: "#/definitions/" + t.Name()}}}
	default:
		return &schema{Type: meaning.ScalarName(t)}
	}
}
