package planner

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func dockerInput(edit func(*gitlab.Payload)) Input {
	in := inputFor(config.Runner{}, edit)
	in.ExecutorInfo.Images = &ImagePolicy{Default: "alpine", Docker: true}
	return in
}

func TestAVariableThatWouldKeepAContainerFromStartingIsLeftOutOfIt(t *testing.T) {
	longest := strings.Repeat("x", 128<<10-len("FITS=")-1)
	plan, err := Build(dockerInput(func(payload *gitlab.Payload) {
		payload.Variables = []gitlab.Variable{
			{Key: "FITS", Value: longest, Public: true}, {Key: "OVER", Value: "${FITS}x", Public: true}, {Key: "FILE", Value: longest + longest, File: true},
		}
		payload.Services = []gitlab.Image{{Name: "db", Variables: []gitlab.Variable{{Key: "SERVICE", Value: longest}}}}
	}))
	if err != nil {
		t.Fatal(err)
	}
	has := func(variables []job.Variable, key string) bool {
		return slices.ContainsFunc(variables, func(variable job.Variable) bool { return variable.Key == key })
	}
	for _, container := range []job.Container{plan.Build, plan.Services[0]} {
		if !has(container.Variables, "FITS") || has(container.Variables, "OVER") || has(container.Variables, "SERVICE") {
			t.Errorf("%s has the wrong variables", container.Image)
		}
	}
	if !has(plan.Variables, "OVER") {
		t.Error("the scripts lack the variable")
	}
	const advice = " bytes with its name, and Linux starts no program with a variable of 131072 or more. Make it a file variable"
	want := []string{"The variable OVER is 131072" + advice, "The variable SERVICE is 131074" + advice}
	if diff := cmp.Diff(want, plan.Warnings); diff != "" {
		t.Error(diff)
	}
}
