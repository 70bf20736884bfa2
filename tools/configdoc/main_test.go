package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/tools/internal/meaning"
)

const docs = "../../docs"

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate("../../internal/config", docs)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range files {
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("docs/%s is stale; run `go generate ./internal/config`", filepath.Base(path))
		}
	}
}

// The schema knows names and types, so it must refuse exactly the files in which the loader finds fault with those.
func TestSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(filepath.Join(docs, schemaFile))
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{
		"a misspelt key":          "[[runners]]\n[runners.kubernetes]\nimgae = 'a'",
		"a number for a quantity": "[[runners]]\nkubernetes.cpu_limit = 1",
		"a table for a list":      "[runners]",
		"a duration with no unit": "[[runners]]\nprepare_timeout = '900'",
		"an unknown flag":         "[[runners]]\nfeature_flags.FF_NEW = true",
		"every other form":        "[[runners]]\nprepare_timeout = 900\ncache.type = 's3'\nkubernetes.pull_policy = ['never']\nautoscaler.plugin_config.a.b = 1",
	}
	fixtures, _ := filepath.Glob("../../internal/executor/kubernetes/jobpod/testdata/*.toml")
	corpus, _ := filepath.Glob("../../../shared/corpus/config/*.toml")
	if len(fixtures) == 0 {
		t.Error("there are no fixtures")
	}
	for _, path := range slices.Concat(fixtures, corpus) {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[path] = string(data)
		if slices.Contains(fixtures, path) { // these start inside their entry
			files[path] = "[[runners]]\n" + files[path]
		}
	}
	for name, text := range files {
		var values map[string]any
		if toml.Unmarshal([]byte(text), &values) != nil {
			continue
		}
		encoded, err := json.Marshal(values)
		if err != nil {
			t.Fatal(err)
		}
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		if err != nil {
			t.Fatal(err)
		}
		findings := config.Examine(name, []byte(text), config.ExamineOptions{Purpose: config.ForCheck}).Findings()
		faulty := slices.ContainsFunc(findings, func(f config.Finding) bool {
			unknownFlag := f.Code == config.CodeNoEffect && strings.HasPrefix(f.Key, "runners.feature_flags.")
			return f.Code == config.CodeUnknownKey || f.Code == config.CodeWrongType || unknownFlag
		})
		if err := schema.Validate(instance); (err != nil) != faulty {
			t.Errorf("%s: the schema says %v, and the loader %v", name, err, findings)
		}
	}
}

func TestAKeyWithNoCommentFailsTheGenerator(t *testing.T) {
	if _, err := meaning.Read(t.TempDir()); err == nil || !strings.Contains(err.Error(), "Config.Concurrent") {
		t.Errorf("got %v", err)
	}
}
