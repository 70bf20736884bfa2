package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
)

// validTemplate is a template with nothing to report. What is added to it starts on line 9.
const validTemplate = `[[runners]]
[runners.cache]
Type = "s3"
s3.BucketName = "cache"
[runners.kubernetes]
cpu_request = "1"
memory_request = "2Gi"
memory_limit = "4Gi"
`

func describe(report *Report) string {
	var lines []string
	for _, f := range report.Findings() {
		lines = append(lines, fmt.Sprint(f.Severity, " ", f.Line, " ", strings.TrimPrefix(f.Key, "runners.kubernetes."), " ", f.Code))
	}
	return strings.Join(lines, "; ")
}

func TestAdvice(t *testing.T) {
	without := func(text string) string { return strings.Replace(validTemplate, text, "", 1) }
	for _, c := range []struct{ name, file, want string }{
		{"a valid file passes", validTemplate, ""},
		{"a BOM and CRLF change nothing", "\ufeff" + strings.ReplaceAll(validTemplate+"limit = 1\n", "\n", "\r\n"), "warning 9 limit unknown-key"},
		{"CPU is not reserved", without(`cpu_request = "1"`), "warning 5 cpu_request no-requests"},
		{"memory has no limit", without(`memory_limit = "4Gi"`), "warning 5 memory_limit no-limits"},
		{"a limit is a request too", without(`memory_request = "2Gi"`), ""},
		{"a patch may set the limit", without(`memory_limit = "4Gi"`) +
			`pod_spec = [{patch = '{"containers": [{"name": "build", "resources": {"limits": {"memory": "4Gi"}}}]}'}]`, ""},
		{"a request is above its limit", validTemplate + `cpu_limit = "500m"`, "error 6 cpu_request request-above-limit"},
		{"a ceiling is below the default", validTemplate + `memory_limit_overwrite_max_allowed = "1Gi"`, "warning 9 memory_limit_overwrite_max_allowed ceiling-below-default"},
		{"pods have no cache", without("Type = \"s3\"\ns3.BucketName = \"cache\""), "warning 2 runners.cache no-shared-cache"},
		{"a bucket has no Type", without(`Type = "s3"`), "warning 4 runners.cache.s3 no-effect"},
		{"a new node takes longer", validTemplate + "poll_timeout = 60", "warning 9 poll_timeout short-poll-timeout"},
		{"jobs outrank the cluster's own pods", validTemplate + `priority_class_name = "system-node-critical"`, "warning 9 priority_class_name system-priority-class"},
		{"a pattern allows anything", validTemplate + `namespace_overwrite_allowed = ".*"`, "warning 9 namespace_overwrite_allowed open-override"},
		{"a pattern is no switch", validTemplate + `namespace_overwrite_allowed = "true"`, "warning 9 namespace_overwrite_allowed no-effect"},
		{"a narrow pattern passes", validTemplate + `namespace_overwrite_allowed = "^ci-.+$"`, ""},
		{"a star stops at a slash", validTemplate + `allowed_images = ["*"]`, "warning 9 allowed_images no-effect"},
		{"a patch is for a container that is not there", validTemplate +
			`pod_spec = [{patch = '{"initContainers": [{"name": "init-permissions", "workingDir": "/"}]}'}]`, "warning 9 pod_spec no-effect"},
		{"a patch is not a pod's", validTemplate + `pod_spec = [{patch = '{"containers": 7}'}]`, "error 9 pod_spec invalid-pod"},
		{"all findings come at once", validTemplate + "poll_timeout = 5\nimage = 7\nimgae = 'a'",
			"warning 9 poll_timeout short-poll-timeout; error 10 image wrong-type; warning 11 imgae unknown-key"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := describe(File("config.toml", []byte(c.file))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func indented(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") }

func TestHelmValues(t *testing.T) {
	const head = "image: alpine\nrunners:\n  config: |\n"
	for _, c := range []struct{ name, file, want string }{
		{"lines are those of the values", head + indented(validTemplate+"limit = 1"), "warning 12 limit unknown-key"},
		{"what only Helm knows passes", head + indented(validTemplate+"namespace = \"{{.Release.Namespace}}\"\npoll_timeout = {{ .Values.wait }}"), ""},
		{"a plain value is filled in", "wait: 5\n" + head + indented(validTemplate+"poll_timeout = {{ .Values.wait }}"), "warning 13 poll_timeout short-poll-timeout"},
		{"the first branch is checked", head + indented(validTemplate+"{{- if .Values.a }}\nimgae = 'a'\n{{- else }}\nimage = 'b'\n{{- end }}"),
			"info 14 runners not-checked; warning 13 imgae unknown-key"},
		{"a subchart's values are found", "gitlab-runner:\n" + indented(head+indented(validTemplate+"limit = 1")), "warning 13 limit unknown-key"},
		{"global keys are dropped by registration", head + indented("concurrent = 9\n"+validTemplate), "warning 4 concurrent no-effect"},
		{"broken YAML names its line", "runners:\n  config: |\n\tx", "error 2  syntax"},
		{"other YAML is not passed in silence", "replicas: 1", "error 0  missing"},
		{"a manifest is not passed in silence", "kind: Runner\nspec: {}", "error 1  unsupported"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := describe(File("values.yaml", []byte(c.file))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestRunGetsTheSameFindings(t *testing.T) {
	file := []byte("agent_image = 'berth:1'\n" + strings.Replace(validTemplate, "\n", "\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-x'\nexecutor = 'kubernetes'\n", 1) +
		"poll_timeout = 5\npoll_interval = 1\nlimit = 1")
	_, findings, err := Config("config.toml", file)
	if err != nil || len(findings) != 3 {
		t.Fatalf("got %v, %v; want three findings", findings, err)
	}
	if diff := cmp.Diff(File("config.toml", file).Findings(), findings); diff != "" {
		t.Errorf("(-check +run):\n%s", diff)
	}
}

func TestNoSecretIsPrinted(t *testing.T) {
	for _, file := range []string{
		"[[runners]]\ntoken = 'glrt-SECRETSECRET'\nurl = 'https://user:SECRETSECRET@'\nexecutor = 'glrt-SECRETSECRET'",
		"[[runners]]\ntokne = 'SECRET'\nenvironment = ['PASSWORD=SECRET', 'SECRET']\ncache.s3.SecretKey = 7\ncache.s3.SecretKye = 'SECRET'",
		"[[runners]]\ntoken = SECRET",
		"[[runners]]\ntoken = 'SECRET",
		"[[runners]]\n[runners.kubernetes]\nbearer_token = ['SECRET']\nenv = {PASSWORD = 'SECRET'}",
		"runners: {config: *SECRET}",
	} {
		for _, name := range []string{"config.toml", "values.yaml"} {
			var output strings.Builder
			reports := []*Report{File(name, []byte(file))}
			if WriteText(&output, reports) != nil || WriteJSON(&output, reports) != nil || Count(reports...) == (Counts{}) {
				t.Errorf("%s has no findings:\n%s", name, file)
			}
			if strings.Contains(output.String(), "SECRET") {
				t.Errorf("a secret is in:\n%s", &output)
			}
		}
	}
}

func TestEachFindingOfTheTextHasItsLineExcerptAndFix(t *testing.T) {
	var output strings.Builder
	if err := WriteText(&output, []*Report{File("config.toml", []byte(validTemplate+"limit = 3"))}); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(output.String(), "\n")
	if !slices.Equal(lines[:2], []string{"config.toml:9: warning: runners.kubernetes.limit [" + config.CodeUnknownKey + "]", "  | limit = 3"}) ||
		!strings.Contains(lines[2], "so it is ignored; it belongs under [[runners]]") {
		t.Errorf("got:\n%s", &output)
	}
}
