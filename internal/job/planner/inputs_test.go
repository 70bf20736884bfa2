package planner

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"mvdan.cc/sh/v3/shell"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const inputX = "${{ job.inputs.x }}"

// withInput gives the job the string input x.
func withInput(content string) option {
	encoded, _ := json.Marshal(content)
	return func(in *Input) {
		in.Payload.Inputs = []gitlab.Input{{Key: "x", Value: gitlab.InputValue{Type: gitlab.StringInput, Content: encoded}}}
	}
}

func withScript(entries ...string) option {
	return func(in *Input) { in.Payload.Steps = []gitlab.Step{{Name: "script", Script: entries}} }
}

func mustBuild(t *testing.T, options ...option) *job.Plan {
	t.Helper()
	plan, err := Build(ordinaryInput(options...))
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func expectRefusal(t *testing.T, reason gitlab.FailureReason, want string, options ...option) {
	t.Helper()
	_, err := Build(ordinaryInput(options...))
	if err == nil || job.AsFailure(err).Reason != reason || !strings.Contains(err.Error(), want) {
		t.Errorf("got %#v, want %s with %s", err, reason, want)
	}
}

func TestWhichFieldsGetInputs(t *testing.T) {
	// Each @ is filled in, and each ! is not.
	const image = `{"name":"@","alias":"!","entrypoint":["@"],"command":["@"],"pull_policy":["@ys"],"variables":[{"key":"V","value":"!"}],
		"executor_opts":{"docker":{"platform":"@","user":"@"},"kubernetes":{"user":"@"}}}`
	const members = `{
		"steps":[{"name":"script","script":["@"]},{"name":"release","script":["!"]},{"name":"after_script","script":["@"]}],
		"hooks":[{"name":"pre_get_sources_script","script":["!"]}], "variables":[{"key":"V","value":"!"}],
		"image":` + image + `, "services":[` + image + `],
		"artifacts":[{"name":"@","paths":["@"],"exclude":["@"],"when":"@ys","expire_in":"@"}],
		"cache":[{"key":"@","fallback_keys":["@"],"paths":["@"],"policy":"@","when":"@ys"}]}`
	inputWith := func(filled string) Input {
		in := ordinaryInput(withInput("alwa"))
		if err := json.Unmarshal([]byte(strings.NewReplacer("@", filled, "!", inputX).Replace(members)), in.Payload); err != nil {
			t.Fatal(err)
		}
		return in
	}
	in := inputWith(inputX)
	got, err := in.withInputs()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(inputWith("alwa").Payload, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(inputWith(inputX).Payload, in.Payload); diff != "" {
		t.Errorf("the payload, which may be planned again, was changed:\n%s", diff)
	}
}

func TestAnInputIsNotExpandedAsAVariable(t *testing.T) {
	const content = "$A-${A}-$$-$(A)"
	options := []option{
		withInput(content), withVariables("A=a"), withScript("echo " + inputX),
		withImage(gitlab.Image{Name: "$A:" + inputX, Entrypoint: []string{inputX}}),
		withService(gitlab.Image{Name: "db", Command: []string{inputX}}),
		withCache(gitlab.Cache{Key: inputX + "-$A", Paths: []string{"out"}}),
	}
	onDocker := mustBuild(t, append(options, inContainers(ImagePolicy{Docker: true}), func(in *Input) { in.ExecutorInfo.CacheDir = "/cache" })...)
	inPod := mustBuild(t, append(options, inAlpine)...)
	got := []string{
		onDocker.Steps[0].Script[0], onDocker.Build.Image, onDocker.Build.Entrypoint[0], onDocker.Caches[0].Save.Key,
		onDocker.Services[0].Command[0], inPod.Services[0].Command[0],
	}
	want := []string{"echo " + content, "a:" + content, content, content + "-a", content, "$$A-$${A}-$$$$-$$(A)"}
	if diff := cmp.Diff(want, got) + expectVariable("CI_JOB_IMAGE", "a:"+content)(onDocker); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzEachEscapeIsUndoneByItsExpansion(f *testing.F) {
	for _, seed := range []string{"$A ${A} $$ $", "$(ls) `ls` $((1))", `a\b\\c\$\`, "\"'~\\\n*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		lookup := func(string) string { return "expanded" }
		if got := job.Expand(escapeDollars(content), lookup); got != content {
			t.Errorf("as a name, %q became %q", content, got)
		}
		if !utf8.ValidString(content) || strings.ContainsAny(content, "\x00\r") { // which the shell's parser refuses or drops
			return
		}
		if got, err := shell.Expand(escapeForPath(content), lookup); got != content || err != nil {
			t.Errorf("as a path, %q became %q, %v", content, got, err)
		}
	})
}

func TestWhenExpressionsStayAsTheyAre(t *testing.T) {
	offInConfig := func(in *Input) { in.Runner.FeatureFlags = map[string]bool{config.InputsFlag: false} }
	warning := expectWarning("The job's inputs are not filled in: " + config.InputsFlag + " is off")
	for name, c := range map[string]struct {
		options []option
		check   check
	}{
		"the job has no inputs":       {nil, expect(func(plan *job.Plan) []string { return plan.Warnings }, nil)},
		"the job turns the flag off":  {[]option{withInput("a"), withVariables(config.InputsFlag + "=false")}, warning},
		"the config has the flag off": {[]option{withInput("a"), withVariables(config.InputsFlag + "=true"), offInConfig}, warning},
	} {
		const entry = `echo ` + inputX + ` \${{ ${{`
		plan := mustBuild(t, append(c.options, withScript(entry))...)
		if diff := cmp.Diff(entry, plan.Steps[0].Script[0]) + c.check(plan); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAnInputCannotMakeAJobProtected(t *testing.T) {
	if mustBuild(t, withInput("a-protected"), withCache(gitlab.Cache{Key: inputX})).Protected {
		t.Error("the job is protected")
	}
}

func TestABadInputIsRefusedWithTheCause(t *testing.T) {
	ofType := func(kind gitlab.InputType) option { return func(in *Input) { in.Payload.Inputs[0].Value.Type = kind } }
	for want, options := range map[string][]option{
		`in script, ${{ job.inputs.y }} cannot be filled in: job.inputs has no "y", only x`: {withScript("ls", "echo ${{ job.inputs.y }} ${{ z }}")},
		`in cache:when, ` + inputX + ` comes to "ubuntu": expected one of on_success,`:      {withCache(gitlab.Cache{When: inputX})},
		`in services:pull_policy, ` + inputX + ` comes to "ubuntu"`:                         {withService(gitlab.Image{PullPolicy: []string{inputX}})},
		`the input "x" is declared as a number, but is a string`:                            {ofType(gitlab.NumberInput)},
		`the image "ubuntu" is not in this runner's allowed_images`: {
			inContainers(ImagePolicy{AllowedImages: []string{"alpine", "*job*"}}), withImage(gitlab.Image{Name: inputX}),
		},
	} {
		expectRefusal(t, gitlab.ConfigurationError, want, append([]option{withInput("ubuntu")}, options...)...)
	}
	expectRefusal(t, gitlab.Unsupported, `the input "x" has the unknown type "file"`, withInput("a"), ofType("file"))
}

func TestADriverGetsAnInputInAServicesNameAsItIs(t *testing.T) {
	hasDriver := func(in *Input) { in.ExecutorInfo.HasDriver = true }
	plan := mustBuild(t, hasDriver, withInput("db:$TAG"), withService(gitlab.Image{Name: inputX}))
	if !strings.Contains(plan.Driver.Services, `"name":"db:$TAG"`) {
		t.Errorf("got %s", plan.Driver.Services)
	}
}
