package main

import (
	"bytes"
	"os"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestTheCRDsAreUpToDateAndFitKubectlApply(t *testing.T) {
	files, err := generate("../..")
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range files {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is stale; run `go generate ./...` (%v)", path, err)
		}
		const annotationLimit = 256 << 10
		if text, err := yaml.YAMLToJSON(want); err != nil || len(text) > annotationLimit-1024 {
			t.Errorf("%s has %d bytes of JSON (%v)", path, len(text), err)
		}
	}
}
