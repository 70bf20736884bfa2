package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

// inPod reads a file as a manager of the chart would, with these variables, and these files in its secrets' folder.
func inPod(t *testing.T, text string, variables, files map[string]string) (*Config, Findings, error) {
	t.Helper()
	folder := t.TempDir()
	for name, contents := range files {
		writeFile(t, filepath.Join(folder, name), contents)
	}
	environment := map[string]string{ApplyVariablesVariable: "true", SecretsFolderVariable: folder, AgentImageVariable: "berth:1"}
	maps.Copy(environment, variables)
	return Examine("config.toml", []byte(text), ExamineOptions{LookupEnv: func(name string) (string, bool) {
		value, set := environment[name]
		return strings.ReplaceAll(value, "FOLDER", folder), set
	}}).Result()
}

func TestRegistersVariablesConfigureTheEntry(t *testing.T) {
	type pairs = map[string]string
	const bucket = kubernetesEntry + "[runners.cache]\nType = 's3'\nShared = true\ns3.BucketName = 'own'\n"
	tokenOf := func(r Runner) any { return r.Token }
	keyOf := func(r Runner) any { return r.Cache.S3.SecretKey }
	needsToken := strings.Replace(kubernetesEntry, "glrt-SECRET", "${CI_SERVER_TOKEN}", 1)
	for _, c := range []struct {
		name, text       string
		variables, files pairs
		get              func(Runner) any
		want             string
	}{
		{"a variable wins", bucket, pairs{"CACHE_S3_BUCKET_NAME": "given"}, nil, func(r Runner) any { return r.Cache.S3.BucketName }, "given"},
		{"false does not win", bucket, pairs{"CACHE_SHARED": "false"}, nil, func(r Runner) any { return r.Cache.Shared }, "true"},
		{"false replaces a default", shellEntry, pairs{"RUNNER_CLEAN_GIT_CONFIG": "false"}, nil, func(r Runner) any { return *r.CleanGitConfig }, "false"},
		{"a list is replaced by one item", shellEntry + "environment = ['A=1']", pairs{"RUNNER_ENV": "B=2,C=3"}, nil, func(r Runner) any { return r.Environment }, "[B=2,C=3]"},
		{"a table is added to", kubernetesEntry + "node_selector.a = '1'", pairs{"KUBERNETES_NODE_SELECTOR": "b:2"}, nil,
			func(r Runner) any { return r.Kubernetes.NodeSelector }, "map[a:1 b:2]"},
		{"cells inherit it", shellEntry + "[[runners.cells]]\nname = 'a'", pairs{"RUNNER_PRE_BUILD_SCRIPT": "echo \"$A\"\nid"}, nil,
			func(r Runner) any { return r.ResolvedCells()[0].PreBuildScript }, "echo \"$A\"\nid"},
		{"gitlab-runner's own name is read", kubernetesEntry, pairs{"KUBERNETES_REQUEST_RETRY_LIMIT": "7"}, nil, func(r Runner) any { return r.Kubernetes.RetryLimit }, "7"},
		{"nothing is applied unasked", shellEntry, pairs{ApplyVariablesVariable: "", "CI_SERVER_TOKEN": "glrt-other"}, nil, tokenOf, "glrt-SECRET"},
		{"a Secret has the cache's key", bucket, nil, pairs{"accesskey": "a", "secretkey": "s\n"}, keyOf, "s"},
		{"the entry's own key wins over a Secret's", bucket + "s3.SecretKey = 'own'", nil, pairs{"accesskey": "a", "secretkey": "s"}, keyOf, "own"},
		{"a Secret has Google's file", kubernetesEntry + "[runners.cache]\nType = 'gcs'\ngcs.BucketName = 'b'", nil, pairs{googleCredentialsFile: "{}"},
			func(r Runner) any { return filepath.Base(r.Cache.GCS.CredentialsFile) }, googleCredentialsFile},
		{"a whole config can name a Secret's token", needsToken, pairs{ApplyVariablesVariable: ""}, pairs{"runner-token": "glrt-file\n"}, tokenOf, "glrt-file"},
		{"a runner's token may be in a registration token's place", needsToken, pairs{"REGISTRATION_TOKEN": "glrt-there"}, pairs{"runner-token": ""}, tokenOf, "glrt-there"},
		{"a template lies under the entry", kubernetesEntry + "namespace = 'own'", pairs{"TEMPLATE_CONFIG_FILE": "FOLDER/template"},
			pairs{"template": "[[runners]]\n[runners.kubernetes]\nnamespace = 'other'\nimage = 'alpine'"},
			func(r Runner) any { return r.Kubernetes.Namespace + " " + r.Kubernetes.Image }, "own alpine"},
	} {
		t.Run(c.name, func(t *testing.T) {
			config, warnings, err := inPod(t, c.text, c.variables, c.files)
			if err != nil || len(warnings) > 0 {
				t.Fatal(warnings, err)
			}
			if got := fmt.Sprint(c.get(config.Runners[0])); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAVariableThatCannotBeUsedIsNamed(t *testing.T) {
	for variable, want := range map[string]string{
		"RUNNER_LIMIT=SECRET":           "error $RUNNER_LIMIT: runners.limit: must be a whole number",
		"KUBERNETES_CPU_LIMIT=many":     "error $KUBERNETES_CPU_LIMIT: runners.kubernetes.cpu_limit: ",
		"KUBERNETES_POLL_INTERVAL=5":    "info $KUBERNETES_POLL_INTERVAL: runners.kubernetes.poll_interval: unnecessary",
		"RUNNER_USE_SLOT_CGROUPS=true":  "error $RUNNER_USE_SLOT_CGROUPS: runners.use_slot_cgroups: this restricts jobs",
		"TEMPLATE_CONFIG_FILE=/no/such": "error $TEMPLATE_CONFIG_FILE: open /no/such",
	} {
		name, value, _ := strings.Cut(variable, "=")
		findings := findingsOf(inPod(t, kubernetesEntry, map[string]string{name: value}, nil))
		if len(findings) != 1 || !strings.HasPrefix(fmt.Sprint(findings[0].Severity, " ", findings[0]), want) || strings.Contains(findings[0].String(), "SECRET") {
			t.Errorf("%s: got %v, want %q", variable, findings, want)
		}
	}
}
