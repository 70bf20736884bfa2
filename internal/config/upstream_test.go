package config

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const flagTable = "runners.feature_flags."

// upstreamPaths returns every key of gitlab-runner, from a list that is kept apart from the code.
func upstreamPaths(t *testing.T) (paths []string) {
	t.Helper()
	data, err := os.ReadFile("testdata/upstream-keys.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, paragraph := range strings.Split(string(data), "\n\n")[1:] {
		var tables []string
		for word := range strings.FieldsSeq(paragraph) {
			if strings.HasPrefix(word, "[") {
				tables = append(tables, strings.Trim(word, "[.]"))
				continue
			}
			for _, table := range tables {
				paths = append(paths, joinKey(table, word))
			}
		}
	}
	slices.Sort(paths)
	return paths
}

// exampleOf returns a value that is neither zero nor any default, and gitlab-runner's name for its type.
func exampleOf(t reflect.Type) (value, typeName string) {
	switch t {
	case reflect.TypeFor[Duration]():
		return "'7s'", "string (duration) or integer (nanoseconds)"
	case reflect.TypeFor[time.Time]():
		return "2030-01-01T00:00:00Z", "datetime"
	case reflect.TypeFor[StringList]():
		return "'x'", "string or array of string"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return exampleOf(t.Elem())
	case reflect.Slice:
		value, typeName = exampleOf(t.Elem())
		return "[" + value + "]", "array of " + typeName
	case reflect.Map:
		value, typeName = exampleOf(t.Elem())
		return "{x = " + value + "}", "table (any key, " + typeName + " values)"
	case reflect.Interface:
		return "{y = [1]}", "any"
	case reflect.Struct:
		return "{}", "table"
	case reflect.String:
		return "'x'", "string"
	case reflect.Bool:
		return "true", "boolean"
	case reflect.Float64:
		return "1.5", "float"
	default:
		return "7", "integer"
	}
}

// fileWith returns a file that sets one key, in an entry whose executor reads it.
func fileWith(key *Setting, value string) string {
	text := key.Name + " = " + value
	for table := key.parent; table.parent != nil; table = table.parent {
		if table.Path == "runners" && key.Name != "executor" {
			text = "executor = '" + executorReading(key.Path) + "'\n" + text
		}
		text = table.Header() + "\n" + text
	}
	return text
}

func executorReading(path string) string {
	for _, executor := range allExecutors {
		if slices.Contains(executor.tables, strings.Split(path, ".")[1]) {
			return executor.name
		}
	}
	return ExecutorShell
}

func TestNoUpstreamKeyIsSilent(t *testing.T) {
	for _, path := range upstreamPaths(t) {
		if strings.HasPrefix(path, flagTable) {
			continue
		}
		key := Catalog().Find(path)
		if key == nil || key.Path != path {
			t.Errorf("%s is not in the catalog under that spelling", path)
			continue
		}
		if key.Table() != nil || path+"." == flagTable {
			continue // its keys stand for it
		}
		value, _ := exampleOf(key.Type)
		text := fileWith(key, value)
		review := Examine("config.toml", []byte(text), ExamineOptions{Purpose: ForRun})
		reported := false
		for _, f := range review.Findings() {
			if slices.Contains([]string{CodeUnknownKey, CodeWrongType, CodeSyntax}, f.Code) {
				t.Error(f)
			}
			if f.Code == CodeUnsupportedExecutor || (f.Code == CodeUnnecessary || f.Code == CodeUnsupported || key.Support == Obsolete) && strings.HasPrefix(path+".", f.Key+".") {
				reported = true
			}
		}
		if !reported && !isDecoded(t, key, text) {
			t.Errorf("%s is neither read nor reported", path)
		}
	}
}

// isDecoded reports whether the last line of text changes the Config.
func isDecoded(t *testing.T, key *Setting, text string) bool {
	t.Helper()
	var configs []*Config
	for _, text := range []string{text, text[:strings.LastIndex(text, key.Name+" = ")]} {
		doc, err := parseDocument("config.toml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		_, config := decode(doc.root, ExamineOptions{})
		configs = append(configs, config)
	}
	return !cmp.Equal(configs[0], configs[1], cmp.AllowUnexported(Runner{}))
}

func TestNoFeatureFlagIsSilent(t *testing.T) {
	for _, path := range upstreamPaths(t) {
		name, ok := strings.CutPrefix(path, flagTable)
		if !ok {
			continue
		}
		group, _ := findFlag(name)
		for _, line := range []string{"feature_flags.NAME = true", "feature_flags.NAME = false", "environment = ['NAME=1']", "environment = ['NAME=false']"} {
			findings := findingsOf(Parse("config.toml", []byte(shellEntry+strings.Replace(line, "NAME", name, 1))))
			reported := len(findings) == 1 && (findings[0].Code == CodeUnnecessary || findings[0].Code == CodeUnsupported)
			if honoured := group.Support == Honoured && len(findings) == 0; !honoured && !reported {
				t.Errorf("%s, as %s: %v", name, line, findings)
			}
		}
	}
}

func TestCatalogHoldsEachKeyOnceAndInventsNone(t *testing.T) {
	upstream, seen := upstreamPaths(t), map[string]bool{}
	note := func(path string, support Support) {
		if seen[path] {
			t.Errorf("%s is listed twice; a key that has a field must leave upstreamKeys", path)
		}
		seen[path] = true
		if support != Honoured && !slices.Contains(upstream, path) {
			t.Errorf("gitlab-runner has no %s", path)
		}
	}
	for _, key := range Catalog().All() {
		note(key.Path, key.Support)
	}
	for _, group := range FlagGroups {
		for _, name := range group.Names() {
			note(flagTable+name, Unsupported)
		}
	}
}

func TestCatalogAgreesWithTheReferenceList(t *testing.T) {
	data, err := os.ReadFile(shared + "reference/config-keys.tsv")
	if err != nil {
		t.Skip("no reference list of gitlab-runner's keys")
	}
	var paths []string
	for _, row := range strings.Split(strings.TrimSpace(string(data)), "\n")[1:] {
		columns := strings.Split(row, "\t")
		paths = append(paths, columns[0])
		if key := Catalog().Find(columns[0]); key != nil && key.Path != pluginTable { // which takes any key too
			if _, typeName := exampleOf(key.Type); typeName != columns[1] {
				t.Errorf("%s is %s, but gitlab-runner's is %s", key.Path, typeName, columns[1])
			}
		}
	}
	slices.Sort(paths)
	if diff := cmp.Diff(paths, upstreamPaths(t)); diff != "" {
		t.Error(diff)
	}
}

func TestUnknownKeysComeWithTheirFix(t *testing.T) {
	docker := strings.Replace(shellEntry, "shell", "docker", 1)
	for _, test := range []struct{ name, text, want string }{
		{"a typo", kubernetesEntry + "memroy_limit = '1Gi'", "did you mean memory_limit?"},
		{"camel case", kubernetesEntry + "nodeSelector.a = 'b'", "did you mean node_selector?"},
		{"underscores for hyphens", shellEntry + "tls_ca_file = 'a'", "did you mean tls-ca-file?"},
		{"Kubernetes's own name", kubernetesEntry + "tolerations.a = 'b'", "did you mean node_tolerations?"},
		{"a typo in a header", shellEntry + "[runners.kubernets]", "did you mean kubernetes?"},
		{"a typo in another executor's table", docker + "[runners.docker]\nprivilged = true", "did you mean privileged?"},
		{"a runner's key under a later header", kubernetesEntry + "limit = 1", "it belongs under [[runners]]: move it up"},
		{"a global key in an entry", shellEntry + "concurrent = 1", "it belongs at the top of the file"},
		{"an executor's key in the entry", docker + "image = 'a'", "it belongs under [runners.docker]"},
		{"a bucket one table too high", shellEntry + "cache.BucketName = 'a'", "it belongs under [runners.cache.s3]"},
		{"another executor's key", kubernetesEntry + "shm_size = 1", "exists only under [runners.docker]"},
		{"a former name", kubernetesEntry + "cpus = '1'", "now called cpu_limit"},
		{"a table that swallows global keys", shellEntry + "[registry]\nconcurrent = 2", "move what is written below it (concurrent)"},
		{"nothing like it", shellEntry + "colour = 1", "remove it"},
	} {
		t.Run(test.name, func(t *testing.T) {
			findings := Examine("config.toml", []byte(test.text), ExamineOptions{Purpose: ForCheck}).Findings()
			if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Code == CodeUnknownKey && strings.Contains(f.Message, test.want) }) {
				t.Errorf("want %q, got %v", test.want, findings)
			}
		})
	}
}

func TestAMisspeltFlagComesWithItsFix(t *testing.T) {
	findings := Examine("config.toml", []byte(shellEntry+"feature_flags.FF_TIMESTAMP = true"), ExamineOptions{Purpose: ForCheck}).Findings()
	if len(findings) != 1 || !strings.Contains(findings[0].Message, "did you mean FF_TIMESTAMPS?") {
		t.Errorf("got %v", findings)
	}
}
