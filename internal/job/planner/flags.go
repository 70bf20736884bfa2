package planner

import (
	"strconv"

	"github.com/berth-ci/berth/internal/config"
)

// featureFlag resolves one of gitlab-runner's feature flags. The config's table wins over variables.
func (in *Input) featureFlag(vars *scope, name string, fallback bool) bool {
	if value, ok := in.Runner.FeatureFlags[name]; ok {
		return value
	}
	return vars.boolean(name, fallback)
}

// addFlagVariables gives the job a variable for each feature flag, which is "true" or "false" as the flag resolves.
func (in *Input) addFlagVariables(vars *scope) {
	for _, flag := range config.Flags() {
		on := in.featureFlag(vars, flag.Name, flag.Default)
		vars.override(runnerVariable(flag.Name, strconv.FormatBool(on)))
	}
}
