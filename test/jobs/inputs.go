package jobs

import (
	"encoding/json"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var inputCases = []jobCase{
	{"inputs of each type reach the scripts", everywhere, inputsInScripts},
	{"an input in a path is not expanded again", everywhere, inputsInPaths},
	{"inputs choose the image, and reach a service as they are", inContainers, inputsInContainers},
	{"a job without inputs keeps its braces", everywhere, noInputs},
	{"an expression with no value fails the job before its script", everywhere, badExpressions},
}

// input returns an input whose content is that JSON.
func input(key string, kind gitlab.InputType, content string) gitlab.Input {
	return gitlab.Input{Key: key, Value: gitlab.InputValue{Type: kind, Content: json.RawMessage(content)}}
}

const sensitiveContent = "correct horse"

func sensitiveInput() gitlab.Input {
	password := input("password", gitlab.StringInput, `"`+sensitiveContent+`"`)
	password.Value.Sensitive = true
	return password
}

func inputsInScripts(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(),
		Inputs: []gitlab.Input{
			input("env", gitlab.StringInput, `"staging"`),
			input("replicas", gitlab.NumberInput, `3`),
			input("dry-run", gitlab.BooleanInput, `true`),
			input("tags", gitlab.ArrayInput, `["smoke", "slow"]`),
			input("db", gitlab.StructInput, `{"port": 5432}`),
			input("note", gitlab.StringInput, `"${{ job.inputs.env }} $CI_JOB_ID"`),
			sensitiveInput(),
		},
		Script: []string{
			`echo "${{ job.inputs.env }} ${{ str(job.inputs.replicas + 1) }} ${{ job.inputs.tags[1] }} ${{ job.inputs.db.port }}"`,
			`echo deploy ${{ job.inputs["dry-run"] && "--dry-run" || "" }} '${{ job.inputs.tags }}'`,
			`echo '${{ job.inputs.note }} \${{ kept }}'`,
		},
		AfterScript: []string{"echo after ${{ job.inputs.env }}"},
	}).Expect(rig.Want{
		Lines: []string{"staging 4 slow 5432", `deploy --dry-run ["smoke","slow"]`, "${{ job.inputs.env }} $CI_JOB_ID ${{ kept }}", "after staging"},
		Lacks: []string{sensitiveContent},
	})
}

func inputsInPaths(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Variables: append(noCheckout(), vars("OUT", "chosen")...),
		Inputs:    []gitlab.Input{input("dir", gitlab.StringInput, "\"$OUT `id`\""), input("when", gitlab.StringInput, `"on_failure"`)},
		Script:    []string{`mkdir -p chosen && cd chosen && mkdir -p '${{ job.inputs.dir }}' && cd '${{ job.inputs.dir }}'`, "echo a >a; echo b >b; exit 3"},
		Artifacts: []gitlab.Artifact{{
			Paths: []string{"$OUT/${{ job.inputs.dir }}"}, Exclude: []string{"*/${{ job.inputs.dir }}/b"}, When: "${{ job.inputs.when }}",
		}},
	}).Expect(rig.Want{State: gitlab.Failed, ExitCode: 3})
	expectArchive(t, got, map[string]string{"chosen/$OUT `id`/a": "a\n"})
}

func inputsInContainers(_ *testing.T, r *rig.Rig) {
	spec := withService(`echo '${{ job.inputs.page }}' >/tmp/index.html; exec httpd -f -p 8080 -h /tmp`, `echo "$CI_JOB_IMAGE"`, "wget -qO- http://db:8080/")
	spec.Inputs = []gitlab.Input{input("image", gitlab.StringInput, `"busybox"`), input("page", gitlab.StringInput, `"$(PASSWORD) $PASSWORD $$"`)}
	spec.Image = "testbed.local/${{ job.inputs.image }}:1"
	spec.Services[0].Name = spec.Image
	r.Enqueue(spec).Expect(rig.Want{Lines: []string{"testbed.local/busybox:1", "$(PASSWORD) $PASSWORD $$"}})
}

func noInputs(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{Variables: noCheckout(), Script: []string{`echo '${{ job.inputs.env }} \${{ ${{'`}}).
		Expect(rig.Want{Lines: []string{`${{ job.inputs.env }} \${{ ${{`}})
}

func badExpressions(_ *testing.T, r *rig.Rig) {
	for expression, cause := range map[string]string{
		"${{ job.inputs.password }}": `the input "password" is sensitive`,
		"${{ job.inputs.evn }}":      `job.inputs has no "evn", only env, password`,
		"${{ job.inputs.env + }}":    "expected a value, but found }}",
		"${{ vars.CI_JOB_TOKEN }}":   "vars is not defined",
	} {
		r.Enqueue(gitlabsim.Spec{
			Inputs: []gitlab.Input{input("env", gitlab.StringInput, `"staging"`), sensitiveInput()},
			Script: []string{"echo unreachable"}, AfterScript: []string{"echo " + expression},
		}).Expect(rig.Want{
			State: gitlab.Failed, Reason: gitlab.ConfigurationError,
			Once: []string{"in after_script, " + expression + " cannot be filled in: " + cause}, Lacks: []string{"unreachable", sensitiveContent},
		})
	}
}
