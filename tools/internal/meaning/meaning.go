// Package meaning reads what each key of config.toml means from the comments of package config.
package meaning

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/berth-ci/berth/internal/config"
)

// Index holds a sentence or two for each key that is honoured, by its config.Setting.Field.
type Index map[string]string

var supportNames = map[config.Support]string{
	config.Unnecessary:   "Unnecessary",
	config.Unsupported:   "Unsupported",
	config.Restricting:   "Refused",
	config.OtherExecutor: "Unsupported",
	config.Obsolete:      "Obsolete",
}

// Of says what a key does, or why it does nothing. It is empty for a key that is covered by its table.
func (m Index) Of(key *config.Setting) string {
	if key.Reason != "" {
		return supportNames[key.Support] + ": " + key.Reason + "."
	}
	return m[key.Field]
}

// Read builds the index from the source files of package config, in that folder.
func Read(source string) (Index, error) {
	paths, err := filepath.Glob(filepath.Join(source, "*.go"))
	if err != nil {
		return nil, err
	}
	found := Index{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				found.addFields(spec)
			}
		}
	}
	for _, key := range config.Catalog().All() {
		if key.Support == config.Honoured && found[key.Field] == "" {
			err = errors.Join(err, fmt.Errorf("%s needs a comment that starts with its name", key.Field))
		}
	}
	return found, err
}

// addFields adds the comment of each field of a struct, with "Limit is the most jobs" turned into "The most jobs".
func (m Index) addFields(spec *ast.TypeSpec) {
	table, ok := spec.Type.(*ast.StructType)
	if !ok {
		return
	}
	for _, field := range table.Fields.List {
		words := strings.Fields(field.Doc.Text())
		if len(field.Names) != 1 || len(words) < 3 || words[0] != field.Names[0].Name {
			continue
		}
		words = words[1:]
		if words[0] == "is" || words[0] == "are" {
			words = words[1:]
		}
		m[spec.Name.Name+"."+field.Names[0].Name] = Capitalized(strings.Join(words, " "))
	}
}

// Capitalized upper-cases the first letter, except of a name such as gitlab-runner or pod_spec.
func Capitalized(text string) string {
	if first, _, _ := strings.Cut(text, " "); strings.ContainsAny(first, "_-") {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// ScalarName returns the JSON Schema type of a scalar.
func ScalarName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "boolean"
	case reflect.Float64:
		return "number"
	default:
		return "integer"
	}
}
