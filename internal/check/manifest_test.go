package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/config"
)

const manifestHead = "apiVersion: gitlab.k8s.alekc.dev/v1beta2\nmetadata: {name: ci, namespace: team}\n"

// validRunner has nothing to report. What is added to it starts on line 12.
const validRunner = manifestHead + `kind: Runner
spec:
  authentication: {token: {secret_key_ref: {name: token}}}
  cache: {Type: s3, s3: {BucketName: b, AuthenticationType: access-key}}
  cache_secret_name: keys
  executor_config:
    cpu_request: "1"
    memory_request: 2Gi
    memory_limit: 4Gi
`

func TestManifests(t *testing.T) {
	const entry = "    authentication: {token: {value: glrt-$}}\n    cache: {Type: s3, s3: {BucketName: b}}\n" +
		"    executor_config: &pods {cpu_request: '1', memory_request: 1Gi, memory_limit: 1Gi}\n"
	multi := manifestHead + "kind: MultiRunner\nspec:\n  entries:\n  - name: a\n" + strings.Replace(entry, "$", "a", 1) + "  - name: b\n" + strings.Replace(entry, "$", "b", 1)
	for _, c := range []struct{ name, file, want string }{
		{"a valid one", validRunner, ""},
		{"a finding has the manifest's field and line", validRunner + "    poll_timeout: 5", "warning 12 spec.executor_config.poll_timeout short-poll-timeout"},
		{"a misspelt key", validRunner + "    imgae: a", "warning 12 spec.executor_config.imgae unknown-key"},
		{"a misspelt field", validRunner + "  concurent: 3", "error 12 spec.concurent unknown-key"},
		{"a field of the wrong type", validRunner + "  limit: many", "error 12 spec.limit wrong-type"},
		{"yes is true, as for kubectl", validRunner + "    privileged: yes", ""},
		{"a key that is given twice", validRunner + "    memory_limit: 1Gi", "error 1  syntax"},
		{"what the operator refuses", validRunner + "  runner_image: gitlab/gitlab-runner:v19", "error 12 spec.runner_image invalid-value"},
		{"what the operator warns of", validRunner + "  runner_priority_class_name: system-node-critical", "warning 12 spec.runner_priority_class_name system-priority-class"},
		{"no token", strings.Replace(validRunner, "{token: {secret_key_ref: {name: token}}}", "{}", 1), "error 5 spec.authentication missing"},
		{"the second cell", validRunner + "  cells:\n  - name: a\n  - name: b\n    kubernetes:\n      imgae: a", "warning 16 spec.cells.kubernetes.imgae unknown-key"},
		{"the second entry", multi + "    environment: [oops]", "error 14 spec.entries.environment invalid-value"},
		{"no entry", manifestHead + "kind: MultiRunner\nspec: {}", "error 4 spec.entries missing"},
		{"among other objects", "kind: Secret\n---\n" + validRunner + "    imgae: a", "warning 14 spec.executor_config.imgae unknown-key"},
		{"in a list", "kind: List\nitems:\n  -\n" + indented(validRunner+"    imgae: a"), "warning 15 spec.executor_config.imgae unknown-key"},
		{"as Windows saves it", "\ufeff" + strings.ReplaceAll(validRunner, "\n", "\r\n") + "    imgae: a", "warning 12 spec.executor_config.imgae unknown-key"},
		{"another operator's", "apiVersion: apps.gitlab.com/v1beta2\nkind: Runner", "error 2  unsupported"},
	} {
		t.Run(c.name, func(t *testing.T) {
			report := File("runner.yaml", []byte(c.file))
			if got := describe(report); got != c.want {
				t.Errorf("got %q, want %q\n%v", got, c.want, report.Findings())
			}
		})
	}
}

func TestAManifestsTokenIsNotPrinted(t *testing.T) {
	for _, authentication := range []string{"{token: {value: glrt-SECRETSECRET}}", "{token: glrt-SECRETSECRET}", "{token: {value: 7654321}}", "{token: {valeu: glrt-SECRETSECRET}}"} {
		file := strings.Replace(validRunner, "{token: {secret_key_ref: {name: token}}}", authentication, 1) + "  gitlab_instance_url: glrt-SECRETSECRET"
		var output strings.Builder
		if err := WriteText(&output, []*Report{File("runner.yaml", []byte(file))}); err != nil {
			t.Fatal(err)
		}
		if text := output.String(); !strings.Contains(text, "error") || strings.Contains(text, "SECRET") || strings.Contains(text, "7654321") {
			t.Error(text)
		}
	}
}

func TestCapacityIsExplainedForManifestsAndValues(t *testing.T) {
	for _, file := range []string{validRunner + "  concurrent: 7", "concurrent: 7\nrunners:\n  config: |\n" + indented(validTemplate)} {
		var output strings.Builder
		if err := File("file.yaml", []byte(file)).ExplainCapacity(&output, "", Deployment{Replicas: 3}); err != nil || !strings.Contains(output.String(), "21") {
			t.Errorf("got %v and:\n%s", err, &output)
		}
	}
}

func TestADrillGuessesNothingThatTheFileLeavesOpen(t *testing.T) {
	t.Setenv(config.AgentImageVariable, "berth:1")
	values := "runners:\n  config: |\n" + indented(validTemplate)
	for _, c := range []struct{ name, file, want string }{
		{"a manifest whose keys are in a Secret", validRunner + "  runner_image: berth:2", "namespace=team cache= agent=berth:2"},
		{"a manifest with no namespace", strings.Replace(validRunner, ", namespace: team", "", 1), "namespace= cache= agent=berth:1"},
		{"values with a namespace", values + "namespace = 'ci'", "namespace=ci cache=s3 agent=berth:1"},
		{"values with none", values, "namespace= cache=s3 agent=berth:1"},
		{"values with the release's", values + "namespace = '{{ .Release.Namespace }}'", "namespace= cache=s3 agent=berth:1"},
		{"values with no table", "runners: {config: '[[runners]]'}", "namespace= cache= agent=berth:1"},
		{"values with an unknown cluster", values + "host = '{{ .Values.absent }}'", "only Helm can tell which cluster"},
		{"a file with an error", validRunner + "  limit: many", "runner.yaml:12: spec.limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "runner.yaml")
			if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
				t.Fatal(err)
			}
			var got string
			if input, err := ReadForDrill(path); err != nil {
				got = err.Error()
			} else {
				entry := input.Configs[0].Runners[0]
				got = "namespace=" + entry.Kubernetes.Namespace + " cache=" + entry.Cache.Type + " agent=" + input.Configs[0].AgentImage
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
