package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/version"
)

func TestAHelperImageThatCannotExistIsIgnoredWithAWarning(t *testing.T) {
	for written, want := range map[string]string{
		"example.com/gitlab-runner-helper:x86_64-v${CI_RUNNER_VERSION}": "",
		"example.com/gitlab-runner-helper:${CI_RUNNER_VERSION}":         "",
		"example.com/helper:arm64-$CI_RUNNER_REVISION":                  "",
		"example.com/helper:v${CI_RUNNER_VERSION}":                      "",
		"$CI_REGISTRY/helper:1":                                         "",
		"example.com/gitlab-runner-helper:x86_64-v19.4.0":               "example.com/gitlab-runner-helper:x86_64-v19.4.0",
		"example.com/berth-git:${CI_RUNNER_VERSION}":                    "example.com/berth-git:" + version.Release,
	} {
		for _, executor := range []string{ExecutorKubernetes, ExecutorDocker} {
			config, findings, err := Parse("config.toml", fmt.Appendf(nil, `agent_image = "berth"
[[runners]]
url = "https://gitlab.example.com"
token = "glrt-token"
executor = %q
%[1]s = {image = "alpine", helper_image = %[2]q}`, executor, written))
			if err != nil {
				t.Fatal(err)
			}
			runner := config.Runners[0]
			warned := slices.ContainsFunc(findings, func(f Finding) bool {
				return f.Severity == SeverityWarning && strings.HasSuffix(f.Key, "helper_image")
			})
			if got := runner.Kubernetes.HelperImage + runner.Docker.HelperImage; got != want || warned != (want == "") {
				t.Errorf("%s on %s: got %q, with the findings %v", written, executor, got, findings)
			}
		}
	}
}
