package planner

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// buildFrom plans an ordinary job, with those members of a JSON object merged into it.
func buildFrom(t *testing.T, members string) (*job.Plan, error) {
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

func TestAJobThatWouldRunNothingIsRefused(t *testing.T) {
	const script = `{"name":"script","script":["make"]}`
	for steps, want := range map[string]string{
		`null`: "the job has no script",
		`[]`:   "the job has no script",
		`[{"name":"after_script","script":["ls"]}]`: "the job has no script",
		`[null]`:                                   "step 1 of the job has no name",
		`[{"script":["make"]}]`:                    "step 1 of the job has no name",
		`[` + script + `,{}]`:                      "step 2 of the job has no name",
		`[{"name":"script"}]`:                      `the job's step "script" has no commands`,
		`[{"name":"script","script":null}]`:        `the job's step "script" has no commands`,
		`[{"name":"script","script":[]}]`:          `the job's step "script" has no commands`,
		`[` + script + `,{"name":"release"}]`:      `the job's step "release" has no commands`,
		`[{"name":"script","script":[""]}]`:        "<nil>",
		`[` + script + `,{"name":"after_script"}]`: "<nil>",
	} {
		// The first member clears the ordinary job's steps.
		if _, err := buildFrom(t, `"steps":null,"steps":`+steps); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", steps, err, want)
		}
	}
}

func TestWhatOnlyAnotherRunnerCanRunIsUnsupported(t *testing.T) {
	withOptions := func(options string) option {
		service := gitlab.Image{Name: "db"}
		if err := json.Unmarshal([]byte(options), &service.ExecutorOpts); err != nil {
			t.Fatal(err)
		}
		return withService(service)
	}
	expectRefusal(t, gitlab.Unsupported, "the shell cmd", func(in *Input) { in.Runner.Shell = "cmd" })
	expectRefusal(t, gitlab.Unsupported, `the option "kubernetes:platform"`, inAlpine, withOptions(`{"kubernetes":{"user":1,"platform":"arm64"}}`))
	expectRefusal(t, gitlab.Unsupported, `the option "vm:size"`, inAlpine, withOptions(`{"vm":{"size":2}}`))
	mustBuild(t, inAlpine, withOptions(`{"docker":{"user":1,"platform":"arm64"},"kubernetes":null}`))
}
