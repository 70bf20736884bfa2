package jobs

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var refusalCases = []jobCase{
	{"a job that cannot be run fails with the reason", everywhere, refusals},
}

func refusals(_ *testing.T, r *rig.Rig) {
	for _, c := range []struct {
		spec   gitlabsim.Spec
		reason gitlab.FailureReason
		cause  string
	}{
		{
			gitlabsim.Spec{Corrupt: func(encoded []byte) []byte {
				return bytes.Replace(encoded, []byte(`"steps":`), []byte(`"steps":7,"was":`), 1)
			}},
			gitlab.SystemFailure, "cannot read the job that GitLab sent",
		},
		{
			gitlabsim.Spec{Edit: func(payload *gitlab.Payload) { payload.Run = `[{"name":"step"}]` }},
			gitlab.ConfigurationError, "does not run `run:` steps",
		},
		{
			gitlabsim.Spec{Edit: func(payload *gitlab.Payload) {
				payload.Secrets = map[string]gitlab.Secret{"PASSWORD": {Azure: json.RawMessage(`{"name":"password"}`)}}
			}},
			gitlab.ConfigurationError, "does not fetch secrets from Azure Key Vault (PASSWORD)",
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
