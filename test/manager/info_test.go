package manager

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestGitLabIsToldOfTheLabelsAndOfJobInputs(t *testing.T) {
	b := newBench(t)
	b.Start(rig.Config{Global: "labels = {fleet = 'main', zone = 'a'}", Runner: "labels = {zone = 'b'}"})
	sent, _ := json.Marshal(b.GitLab.Managers()[0].Info)
	for _, want := range []string{`"labels":{"fleet":"main","zone":"b"}`, `"job_inputs":true`} {
		if !strings.Contains(string(sent), want) {
			t.Errorf("GitLab was sent %s, which lacks %s", sent, want)
		}
	}
}

func TestAnEntryThatTurnsInputsOffIsGivenNoJobWithInputs(t *testing.T) {
	b := newBench(t)
	b.Start(rig.Config{Runner: "feature_flags.FF_ENABLE_JOB_INPUTS_INTERPOLATION = false"})
	dropped := b.Enqueue(gitlabsim.Spec{
		Script: []string{"true"},
		Inputs: []gitlab.Input{{Key: "debug", Value: gitlab.InputValue{Type: gitlab.BooleanInput, Content: json.RawMessage("true")}}},
	})
	b.Script("true").Expect(rig.Want{})
	dropped.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.Unsupported, Lacks: []string{"Running with"}})
}
