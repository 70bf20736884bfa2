package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// shared holds other people's configs and a list of gitlab-runner's keys, which are no part of the project.
const shared = "../../../shared/"

// upstreamTypes returns the type of each of gitlab-runner's keys, by its path in lower case.
func upstreamTypes(t *testing.T) (paths []string, types map[string]string) {
	t.Helper()
	data, err := os.ReadFile(shared + "reference/config-keys.tsv")
	if err != nil {
		return nil, nil
	}
	types = map[string]string{}
	for _, row := range strings.Split(strings.TrimSpace(string(data)), "\n")[1:] {
		columns := strings.Split(row, "\t")
		paths, types[strings.ToLower(columns[0])] = append(paths, columns[0]), columns[1]
	}
	return paths, types
}

func TestNoUpstreamKeyIsUnknown(t *testing.T) {
	paths, types := upstreamTypes(t)
	if paths == nil {
		t.Skip("no list of gitlab-runner's keys")
	}
	examples := [][2]string{
		{"string (duration)", "'1s'"}, {"string", "''"}, {"integer", "1"}, {"float", "1.5"}, {"boolean", "true"},
		{"datetime", "2030-01-01T00:00:00Z"}, {"array", "[]"}, {"table", "{}"},
	}
	for _, path := range paths {
		var lines []string
		parts := strings.Split(path, ".")
		for i := 1; i < len(parts); i++ {
			if table := strings.Join(parts[:i], "."); types[strings.ToLower(table)] == "array of table" {
				lines = append(lines, "[["+table+"]]")
			} else {
				lines = append(lines, "["+table+"]")
			}
		}
		example := slices.IndexFunc(examples, func(e [2]string) bool { return strings.HasPrefix(types[strings.ToLower(path)], e[0]) })
		text := strings.Join(append(lines, parts[len(parts)-1]+" = "+examples[example][1]), "\n")
		for _, finding := range findingsOf(ParseTemplate(path, []byte(text))) {
			if slices.Contains([]string{CodeUnknownKey, CodeWrongType, CodeSyntax}, finding.Code) {
				t.Error(finding)
			}
		}
	}
}

func TestCorpusLoads(t *testing.T) {
	_, types := upstreamTypes(t)
	paths, _ := filepath.Glob(shared + "corpus/config/*.toml")
	if types == nil || paths == nil {
		t.Skip("no corpus")
	}
	for _, path := range paths {
		data, err := Read(path)
		if err != nil {
			t.Fatal(err)
		}
		findings := findingsOf(ParseTemplate(path, data))
		if strings.HasPrefix(filepath.Base(path), "048-") {
			if len(findings) != 1 || findings[0].Code != CodeSyntax {
				t.Errorf("%s is not TOML, but got %v", path, findings)
			}
			continue
		}
		for _, finding := range findings {
			if finding.Severity == SeverityError && finding.Code != CodeUnsupported ||
				finding.Code == CodeUnknownKey && types[strings.ToLower(finding.Key)] != "" {
				t.Error(finding)
			}
		}
		// Whatever its layout, a file takes an entry and gives it back.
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
