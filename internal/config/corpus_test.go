package config

import (
	"path/filepath"
	"strings"
	"testing"
)

// shared holds other people's configs and a list of gitlab-runner's keys, which are no part of the project.
const shared = "../../../shared/"

func TestCorpusFilesTakeAnEntryAndGiveItBack(t *testing.T) {
	paths, _ := filepath.Glob(shared + "corpus/config/*.toml")
	if paths == nil {
		t.Skip("no corpus")
	}
	for _, path := range paths {
		data, err := Read(path)
		if err != nil {
			t.Fatal(err)
		}
		if strings.HasPrefix(filepath.Base(path), "048-") {
			continue // not TOML
		}
		file := mustOpen(t, string(data))
		if err := file.Append(sampleDraft(t)); err != nil {
			t.Fatal(err)
		}
		remove(t, file, "new")
		if got := string(file.Bytes()); strings.TrimSpace(got) != strings.TrimSpace(string(data)) {
			t.Errorf("%s changed:\n%s", path, got)
		}
	}
}
