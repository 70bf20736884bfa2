// Configdoc writes the key tables of the docs, and the JSON Schema, from package config's types and their comments.
// `go generate` runs it in that package's folder, with the docs' folder as its argument.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-ci/berth/tools/internal/meaning"
)

const (
	regionStart = "<!-- From here on, `go generate ./internal/config` writes this page. -->\n"
	schemaFile  = "config.schema.json"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: configdoc DOCS")
		os.Exit(2)
	}
	if err := write(".", os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "configdoc:", err)
		os.Exit(1)
	}
}

func write(source, docs string) error {
	files, err := generate(source, docs)
	if err != nil {
		return err
	}
	for path, text := range files {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns what each file should hold, by its path.
func generate(source, docs string) (map[string]string, error) {
	meanings, err := meaning.Read(source)
	if err != nil {
		return nil, err
	}
	schema, err := renderSchema(meanings)
	if err != nil {
		return nil, err
	}
	files := map[string]string{filepath.Join(docs, schemaFile): schema}
	for name, tables := range map[string]string{"configuration.md": renderKeys(meanings), "compatibility.md": renderCompatibility()} {
		path := filepath.Join(docs, name)
		page, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		prose, _, found := strings.Cut(string(page), regionStart)
		if !found {
			return nil, fmt.Errorf("%s lacks the line %s", path, regionStart)
		}
		files[path] = prose + regionStart + tables
	}
	return files, nil
}
