package planner

import (
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
)

// runnerVariable returns a variable that the runner sets. Its value is not expanded.
func runnerVariable(key, value string) gitlab.Variable {
	return gitlab.Variable{Key: key, Value: value, Public: true, Raw: true}
}

// parseAssignments reads the config's "KEY=value" entries.
func parseAssignments(entries []string) []gitlab.Variable {
	var variables []gitlab.Variable
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, "=")
		variables = append(variables, gitlab.Variable{Key: key, Value: value, Public: true})
	}
	return variables
}
