package job

import (
	"encoding/json"
	"testing"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// buildFrom plans an ordinary job, with those members of a JSON object laid over it.
func buildFrom(t *testing.T, members string) (*Plan, error) {
	t.Helper()
	return Build(inputFor(config.Runner{PreBuildScript: "true"}, func(payload *gitlab.Payload) {
		if err := json.Unmarshal([]byte("{"+members+"}"), payload); err != nil {
			t.Fatal(err)
		}
	}))
}

func TestWhichJobsAreProtected(t *testing.T) {
	const yes, no = `{"key":"CI_COMMIT_REF_PROTECTED","value":"true"}`, `{"key":"CI_COMMIT_REF_PROTECTED","value":"false"}`
	for members, want := range map[string]bool{
		``:                              false,
		`"git_info":{"protected":true}`: true,
		`"git_info":{"protected":true},"variables":[` + no + `]`:                 true,
		`"git_info":{"protected":false},"variables":[` + yes + `]`:               false,
		`"git_info":{"protected":null},"variables":[` + yes + `]`:                true,
		`"variables":[` + yes + `,` + no + `]`:                                   true,
		`"variables":[` + no + `,` + yes + `]`:                                   false,
		`"cache":[{"key":"a"},{"key":"b-protected"}]`:                            true,
		`"cache":[{"key":"a-protected-non_protected"}]`:                          false,
		`"git_info":{"protected":false},"cache":[{"key":"a-protected"}]`:         true,
		`"cache":[{"key":"$K"}],"variables":[{"key":"K","value":"a-protected"}]`: false,
	} {
		plan, err := buildFrom(t, members)
		if err != nil {
			t.Fatal(err)
		}
		if plan.Protected != want {
			t.Errorf("%s: protected is %t", members, plan.Protected)
		}
	}
}
