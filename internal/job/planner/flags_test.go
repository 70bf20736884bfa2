package planner

import "testing"

func TestAFlagsVariableSaysWhatTheFlagResolvesTo(t *testing.T) {
	const flag = "FF_SCRIPT_SECTIONS"
	inEnvironment := func(in *Input) { in.Runner.Environment = []string{flag + "=true"} }
	offInTable := func(in *Input) { in.Runner.FeatureFlags = map[string]bool{flag: false} }
	for name, c := range map[string]struct {
		options []option
		want    string
	}{
		"the default":                  {nil, "false"},
		"the entry's environment":      {[]option{inEnvironment}, "true"},
		"the job over the environment": {[]option{inEnvironment, withVariables(flag + "=0")}, "false"},
		"the table over the job":       {[]option{offInTable, withVariables(flag + "=true")}, "false"},
		"by way of another variable":   {[]option{withVariables("ON=True", flag+"=$ON")}, "true"},
		"a value that is no boolean":   {[]option{withVariables(flag + "=yes")}, "false"},
	} {
		plan := mustBuild(t, append(c.options, withVariables("COPY=$"+flag))...)
		if diff := expectVariable(flag, c.want)(plan) + expectVariable("COPY", c.want)(plan); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
