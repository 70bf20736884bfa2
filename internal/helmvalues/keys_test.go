package helmvalues

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const chart = "../../deploy/charts/berth/"

func TestTheChartsFilesAreCurrent(t *testing.T) {
	files, err := ChartFiles()
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range files {
		if got, _ := os.ReadFile(chart + path); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date; run go generate ./...", path)
		}
	}
}

// Helm adds the chart's own values to the user's, so a note on one of those would be shown to everyone.
func TestTheChartsOwnValuesGetNoNote(t *testing.T) {
	text, err := os.ReadFile(chart + "values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, own := range []string{"{}", "operator: {enabled: true}", "runners: {configOverride: a}", "rbac: {create: false}", "hpa: {maxReplicas: 2}"} {
		var defaults, given Values
		if yaml.Unmarshal(text, &defaults) != nil || yaml.Unmarshal([]byte(own), &given) != nil {
			t.Fatal("not YAML")
		}
		if remarks := Review(overlay(defaults, given)); len(remarks) > 0 {
			t.Errorf("with %s: %v", own, remarks)
		}
	}
}

func TestEveryConditionNamesAKnownValue(t *testing.T) {
	var visit func(key *Key)
	visit = func(key *Key) {
		for _, note := range key.Notes {
			for _, c := range note.When {
				paths := slices.Concat(c.Set, c.Unset, c.IsFalse)
				for _, patterns := range []map[string]string{c.Matches, c.Lacks} {
					for path, pattern := range patterns {
						regexp.MustCompile(pattern)
						paths = append(paths, path)
					}
				}
				for _, path := range paths {
					found := Root()
					for name := range strings.SplitSeq(path, ".") {
						if found.Type == "" { // it may hold anything
							break
						}
						if found = found.Keys[name]; found == nil {
							t.Fatalf("there is no %s, for: %s", path, note.Message)
						}
					}
				}
			}
		}
		for _, inner := range key.Keys {
			visit(inner)
		}
	}
	visit(Root())
}
