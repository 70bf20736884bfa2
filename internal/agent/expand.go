package agent

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"github.com/berth-ci/berth/internal/joblog"
)

// maxExpanded is the longest path or name that is expanded. The parser recurses, so nesting must have a bound.
const maxExpanded = 16 << 10

// shellVariables returns all that the job's shell has in its environment.
func (e *engine) shellVariables() map[string]string {
	return envMap(slices.Concat(e.baseEnv, []string{"PWD=" + e.plan.ProjectDir}, e.environment()))
}

// shellExpand expands the variables in paths or names.
// One that cannot be expanded stays as it is written: without its variable, it could match far more.
func (e *engine) shellExpand(log joblog.Messages, texts ...string) []string {
	variables := e.shellVariables()
	results := make([]string, len(texts))
	for i, text := range texts {
		expanded, err := expandQuoted(text, variables)
		switch {
		case err == nil:
			results[i] = expanded
		case slices.Contains(strings.Split(text, "/"), ".."): // "$(command)/.." would be the whole project
			log.Warnf("%.200s: cannot be expanded, and is left out: %v", text, err)
		default:
			log.Warnf("%.200s: cannot be expanded, and is taken as it is written: %v", text, err)
			results[i] = text
		}
	}
	return results
}

// expandQuoted expands text as a shell would between double quotes, but runs no command.
func expandQuoted(text string, variables map[string]string) (expanded string, err error) {
	if len(text) > maxExpanded {
		return "", fmt.Errorf("it is longer than %d bytes", maxExpanded)
	}
	defer func() {
		if cause := recover(); cause != nil { // the library panics on some syntax that it parses
			expanded, err = "", fmt.Errorf("unsupported syntax: %v", cause)
		}
	}()
	return shell.Expand(text, func(name string) string { return variables[name] })
}
