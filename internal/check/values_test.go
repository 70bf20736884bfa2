package check

import (
	"strings"
	"testing"
)

func TestTheValuesAroundTheConfig(t *testing.T) {
	config := "runners:\n  config: |\n" + indented(validTemplate) + "\n"
	whole := "runners:\n  configOverride: |\n" + indented("concurrent = 9\n"+strings.Replace(validTemplate, "\n",
		"\nurl = 'https://gitlab.example.com'\ntoken = '${CI_SERVER_TOKEN}'\nexecutor = 'kubernetes'\n", 1)) + "\n"
	t.Setenv("CI_SERVER_TOKEN", "")
	t.Setenv("RUNNER_LIMIT", "not the manager's")
	for _, c := range []struct{ name, file, want string }{
		{"a value of no use is named", "concurrent: 4\nuseTini: true\n" + config, "info 2 useTini unnecessary"},
		{"a typo is named", "concurent: 4\n" + config, "warning 1 concurent unknown-key"},
		{"what the schema refuses is an error", "metrics:\n  port: 80\n" + config, "error 2 metrics.port invalid-value"},
		{"YAML is read as Helm reads it", "base: &base {create: yes}\nci:\n" + indented("rbac: {<<: *base}\nreplicas: a\nreplicas: 1\n"+config), ""},
		{"gitlab-runner's image is named", "image: {image: gitlab-org/gitlab-runner}\n" + config, "warning 1 image.image chart-difference"},
		{"a bound account is named", "serviceAccount: {annotations: {a: b}}\n" + config, "info 1 serviceAccount.annotations chart-difference"},
		{"a variable is checked as its setting", "extraEnv: {KUBERNETES_CPU_LIMIT: 500m}\n" + config, "error 9 cpu_request request-above-limit"},
		{"a Secret's variable passes", "extraEnvFrom: {RUNNER_LIMIT: {secretKeyRef: {}}}\n" + config, ""},
		{"a variable of no use is named once", "envVars:\n- {name: A}\n- {name: KUBERNETES_POLL_INTERVAL, value: 5}\n" + config,
			"info 3 envVars.KUBERNETES_POLL_INTERVAL unnecessary"},
		{"the agent's image is kept", strings.Replace(config, "|\n", "|\n    agent_image = 'berth'\n", 1), ""},
		{"a whole config is checked as one", "runnerToken: glrt-a\nconcurrent: 4\n" + whole + "    limit = 1", "warning 2 concurrent no-effect; warning 18 limit unknown-key"},
		{"a whole config needs its variables", whole, "warning 6 runners.token missing"},
		{"a shard is checked", "shards:\n- name: a\n  useTini: true\n  runnerToken: glrt-a\n  " + strings.ReplaceAll(whole, "\n", "\n  "), "info 3 shards.a.useTini unnecessary"},
		{"another chart's keys are left alone", "gitlabUrl: a\nshards: [{a: b}]\nci:\n" + indented("useTini: true\n"+config), "info 4 useTini unnecessary"},
		{"an alias may not hold itself", "runners: &a {cache: *a}", "error 1  syntax"},
		{"a BOM and CRLF change nothing", "\ufeff" + strings.ReplaceAll("useTini: true\n"+config, "\n", "\r\n"), "info 1 useTini unnecessary"},
		{"an operator has no config", "image: {image: berth}\noperator: {enabled: true}", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := describe(File("values.yaml", []byte(c.file))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestProjectCountGivesAConfigItsCells(t *testing.T) {
	config := "runners:\n  config: |\n" + indented(`[[runners]]
executor = "docker+machine"
limit = 9
docker.image = "alpine:3"
[runners.machine]
MachineDriver = "google"
MachineName = "ci-%s"
MachineOptions = ["google-project=ci-${CELL}"]`) + "\n"
	for file, lacksCell := range map[string]bool{
		config:                       true,
		"projectCount: 3\n" + config: false,
		"shards:\n- name: a\n  projectCount: 3\n  " + strings.ReplaceAll(config, "\n", "\n  "): false,
		"shards: [{name: a, projectCount: 3}]\n" + config:                                      false,
		"shards: [{name: a, projectCount: 3}, {name: b}]\n" + config:                           true,
	} {
		if got := describe(File("values.yaml", []byte(file))); strings.Contains(got, "missing") != lacksCell {
			t.Errorf("got %q for:\n%s", got, file)
		}
	}
}
