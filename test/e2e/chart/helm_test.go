//go:build e2e

// Package chart renders the Helm chart with the real helm. It needs no cluster.
package chart

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

type values = map[string]any

// release is what `helm install` would send to a cluster, and print.
type release struct {
	Manifest string
	Info     struct{ Notes string }
}

func helm(v values, args ...string) ([]byte, error) {
	text, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	var stderr strings.Builder
	cmd := exec.Command("helm", append(args, "ci", "../../../deploy/charts/berth", "--namespace", "ci", "--values", "-")...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(text), &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm: %w\n%s", err, &stderr)
	}
	return output, nil
}

func tryRender(v values) (r release, err error) {
	output, err := helm(v, "install", "--dry-run=client", "--output", "json")
	if err != nil {
		return r, err
	}
	return r, json.Unmarshal(output, &r)
}

func render(t *testing.T, v values) release {
	t.Helper()
	r, err := tryRender(v)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// notes returns what the release's notes say of each value, by its dotted path.
func (r release) notes() map[string]string {
	notes := map[string]string{}
	_, list, _ := strings.Cut(r.Info.Notes, "Notes on the values")
	for line := range strings.Lines(list) {
		if key, message, found := strings.Cut(strings.TrimSpace(line), ": "); found {
			notes[key] = message
		}
	}
	return notes
}

func parse(t *testing.T, text string) (v values) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

func readDocuments(t *testing.T, path string) (documents []values) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		documents = append(documents, parse(t, document))
	}
	return documents
}

// object returns the manifest's object of that kind and name.
func object[T any](t *testing.T, manifest, kind, name string) (found T) {
	t.Helper()
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		v := parse(t, document)
		if metadata, _ := v["metadata"].(values); v["kind"] == kind && metadata["name"] == name {
			if err := yaml.UnmarshalStrict([]byte(document), &found); err != nil {
				t.Fatal(err)
			}
			return found
		}
	}
	t.Fatalf("there is no %s named %s in:\n%s", kind, name, manifest)
	return found
}
