package check

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/config"
)

// corpus holds other people's configs, and a list of their mistakes. It is no part of the project.
const corpus = "../../../shared/corpus/config/"

var quotedKey = regexp.MustCompile("`([^`]+)`")

// mistakes returns the keys that one section of the list names, by file.
func mistakes(section string) map[string][]string {
	keys := map[string][]string{}
	for row := range strings.Lines(section) {
		cells := strings.Split(row, "|")
		if len(cells) < 4 || !strings.Contains(cells[1], ".toml") {
			continue
		}
		file, table := strings.TrimSpace(cells[1]), ""
		// "`NAME` in `key`" is found at that key, and a name with no dot is in the table of the key before it.
		if _, key, inside := strings.Cut(cells[2], "` in "); inside {
			cells[2] = key
		}
		for _, match := range quotedKey.FindAllStringSubmatch(cells[2], -1) {
			key := match[1]
			if !strings.Contains(key, ".") {
				key = table + key
			}
			keys[file], table = append(keys[file], key), key[:strings.LastIndex(key, ".")+1]
		}
	}
	return keys
}

func TestCorpus(t *testing.T) {
	list, err := os.ReadFile(corpus + "MISTAKES.md")
	if err != nil {
		t.Skip("no corpus")
	}
	sections := strings.Split(string(list), "\n## ")
	ignored, rejected, moot := mistakes(sections[1]), mistakes(sections[2]), mistakes(sections[3])
	paths, _ := filepath.Glob(corpus + "*.toml")
	if len(ignored) == 0 || len(rejected) == 0 || len(moot) == 0 || len(paths) == 0 {
		t.Fatal("the list of mistakes has changed its form")
	}
	for _, path := range paths {
		file := filepath.Base(path)
		var unknown, failed, noEffect []string
		for _, f := range ReadFile(path).Findings() {
			switch {
			case f.Code == config.CodeUnsupportedExecutor && f.Key == "runners.autoscaler.plugin": // Berth runs no plugins
			case f.Severity == config.SeverityError:
				failed = append(failed, f.Key)
			case f.Code == config.CodeUnknownKey:
				unknown = append(unknown, f.Key)
			case f.Code == config.CodeNoEffect:
				noEffect = append(noEffect, f.Key)
			}
		}
		set := func(keys []string) []string { return slices.Compact(slices.Sorted(slices.Values(keys))) }
		if !slices.Equal(set(unknown), set(ignored[file])) || !slices.Equal(failed, rejected[file]) {
			t.Errorf("%s: unknown keys %q and errors %q, want %q and %q", file, unknown, failed, ignored[file], rejected[file])
		}
		for _, key := range moot[file] {
			if !slices.Contains(noEffect, key) {
				t.Errorf("%s: %s is not among the settings with no effect, %q", file, key, noEffect)
			}
		}
	}
}
