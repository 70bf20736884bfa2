package jobs

import (
	"bytes"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var refusalCases = []jobCase{
	{"a job that cannot be run fails with the reason", everywhere, refusals},
	{"an image's option that is not known fails the job as unsupported", inContainers, unknownImageOption},
}

// withSteps returns a job whose steps are that JSON.
func withSteps(steps string) gitlabsim.Spec {
	return gitlabsim.Spec{Corrupt: func(encoded []byte) []byte {
		return bytes.Replace(encoded, []byte(`"steps":`), []byte(`"steps":`+steps+`,"was":`), 1)
	}}
}

func refusals(_ *testing.T, r *rig.Rig) {
	for _, c := range []struct {
		spec   gitlabsim.Spec
		reason gitlab.FailureReason
		cause  string
	}{
		{withSteps(`7`), gitlab.SystemFailure, "cannot read the job that GitLab sent"},
		{withSteps(`[null]`), gitlab.ConfigurationError, "step 1 of the job has no name"},
		{withSteps(`[{"name":"script","script":null}]`), gitlab.ConfigurationError, `step "script" has no commands`},
		{withSteps(`[{"name":"script","script":[null]}]`), gitlab.SystemFailure, "entry 1 of a script is null"},
		{
			gitlabsim.Spec{Edit: func(payload *gitlab.Payload) { payload.Run = `[{"name":"step"}]` }},
			gitlab.ConfigurationError, "cannot have both `run:` and `script:`",
		},
		{
			gitlabsim.Spec{Edit: func(payload *gitlab.Payload) {
				payload.Secrets = map[string]gitlab.Secret{"PASSWORD": {}}
			}},
			gitlab.Unsupported, "the secret PASSWORD cannot be fetched: its provider is none of",
		},
		{
			gitlabsim.Spec{Cache: []gitlab.Cache{{Paths: []string{"vendor"}, Policy: "sometimes"}}},
			gitlab.ConfigurationError, `cache:policy is "sometimes"`,
		},
		{
			gitlabsim.Spec{Variables: vars("GIT_CLONE_PATH", "$CI_BUILDS_DIR/../elsewhere")},
			gitlab.ConfigurationError, "is not inside the builds folder",
		},
	} {
		c.spec.Script = []string{"echo unreachable"}
		r.Enqueue(c.spec).Expect(rig.Want{
			State: gitlab.Failed, Reason: c.reason, Once: []string{"Running with berth", c.cause}, Lacks: []string{"unreachable"},
		})
	}
}

func unknownImageOption(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{Script: []string{"echo unreachable"}, Corrupt: func(encoded []byte) []byte {
		return bytes.Replace(encoded, []byte(`"image":{`), []byte(`"image":{"executor_opts":{"docker":{"gpus":"all"}},`), 1)
	}}).Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.Unsupported, Once: []string{`the option "docker:gpus"`}, Lacks: []string{"unreachable"}})
}
